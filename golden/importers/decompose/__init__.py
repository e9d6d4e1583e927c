"""Operators that both formats have, as steps made of the golden model's layers."""
