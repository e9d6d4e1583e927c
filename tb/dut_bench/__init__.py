"""The bench for a DUT. This code runs inside the simulator's process, whichever that is."""
