"""A kernel on an FPGA board: its top, its wire protocol, and the boards."""
