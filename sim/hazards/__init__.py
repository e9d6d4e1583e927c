"""Hazard checks that analyse a listing before it runs."""
