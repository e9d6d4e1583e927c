"""The testbench for a DUT. This code runs inside the simulator's process."""
