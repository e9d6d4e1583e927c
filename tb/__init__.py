"""Running RTL under Verilator and cocotb."""
