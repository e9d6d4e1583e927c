"""Faults in the RTL modules: injecting them, killing them, and proving some harmless."""
