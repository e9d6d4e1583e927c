"""The operators: shapes, constants and options. `reference` has their arithmetic."""
