"""Planting faults one at a time, to measure what a campaign would catch."""
