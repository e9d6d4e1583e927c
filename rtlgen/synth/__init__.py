"""Synthesis with Yosys, and place and route with nextpnr."""
