"""The interpreter loop: written in Python, compiled once with llvmlite, and cached."""
