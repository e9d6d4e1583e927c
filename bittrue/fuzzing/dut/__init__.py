"""Fuzz the inputs of a user's design."""
