"""Apple AIR: LLVM IR with air.* metadata and intrinsics."""
