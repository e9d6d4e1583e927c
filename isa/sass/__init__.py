"""NVIDIA sm_90 machine code: its syntax, encoding, scheduling and instruction selection."""
