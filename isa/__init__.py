"""GPU kernels: one description, and the syntax and code generation of each ISA."""
