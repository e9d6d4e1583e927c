"""The SIMT machine that runs micro-ops."""
