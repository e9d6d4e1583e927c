"""The protocols that a DUT can speak: for each, its signals, its driver and its monitor."""
