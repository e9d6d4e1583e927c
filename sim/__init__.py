"""The SIMT machine, and what each ISA's instructions mean on it."""
