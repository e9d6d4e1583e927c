"""Run a backend, compare it with the golden model, and give a verdict."""
