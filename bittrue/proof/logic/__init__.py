"""Symbolic values, symbolic simulation of a design, and the ways to decide a formula."""
