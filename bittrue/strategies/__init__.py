"""Hypothesis strategies for layers, small graphs, generator options and data.

Hypothesis draws shapes and options, so those shrink; the arrays come from one drawn seed.
Constants are fitted to the values that the input really gives, so most outputs are unsaturated.
"""

from bittrue.strategies.floats import float_examples
from bittrue.strategies.graphs import examples, rtl_options
from bittrue.strategies.weighted import Case, cases, inputs

__all__ = ["Case", "cases", "examples", "float_examples", "inputs", "rtl_options"]
