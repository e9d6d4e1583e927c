"""Each layer's kernel, written once for every ISA."""
