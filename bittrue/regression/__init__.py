"""Regression suites, which run the same tests on the simulated backends, the netlist or a board."""
