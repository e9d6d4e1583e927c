"""Plumbing that every folder may import."""
