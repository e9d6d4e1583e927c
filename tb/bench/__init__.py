"""The cocotb bench. This code runs inside the simulator process."""
