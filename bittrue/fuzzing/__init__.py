"""Campaigns of random examples through every backend."""
