"""Formal proofs of generated RTL and of DUTs. docs/proofs.md says what each one claims."""
