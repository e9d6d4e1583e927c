"""The ladder of checks that takes a board from its first byte to a passing model."""
