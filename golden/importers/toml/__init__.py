"""Read layer files, and hold the built-in targets."""
