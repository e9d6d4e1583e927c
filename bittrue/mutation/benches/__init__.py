"""Benches of single RTL modules. Their expected values come from the arithmetic or the protocol."""
