"""The API functions that have no package of their own, and their reports."""
