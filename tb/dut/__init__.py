"""Designs that are not fresh from the generator: a user's own, an edited folder, a netlist."""
