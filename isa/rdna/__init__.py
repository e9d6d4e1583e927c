"""AMD RDNA assembly, in the syntax of llvm-mc."""
