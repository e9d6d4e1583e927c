"""Symbolic values, a design as a function of them, and the ways to decide a formula."""
