"""The protocols that a DUT can use. Each has its signals, its driver and its monitor."""
