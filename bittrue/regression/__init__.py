"""Suites of tests that run alike on the simulated backends, the netlist and a board."""
