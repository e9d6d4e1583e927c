"""The host's end of a board's serial link, and a virtual board for the other end."""
