"""Find, install and run Verilator."""
