"""Testbenches that run RTL: generated designs and users' own, in Verilator or through cocotb."""
