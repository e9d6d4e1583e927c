"""What AIR's instructions, intrinsics and arguments mean on the machine."""
