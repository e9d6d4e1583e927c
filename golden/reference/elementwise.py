"""What elementwise layers compute."""

import numpy as np

from bittrue.golden.ops.elementwise import Add, Lookup, Mul, PairLookup
from bittrue.golden.reference.dispatch import Codes, Sums, evaluate, exact_sums, table_index


@evaluate.register
def _lookup(layer: Lookup | PairLookup, *operands: Codes) -> Codes:
    return np.asarray(layer.table[tuple(map(table_index, operands))])


@exact_sums.register
def _add(layer: Add, a: Codes, b: Codes) -> Sums:
    return np.asarray(
        layer.terms[0][table_index(a)].astype(np.int64) + layer.terms[1][table_index(b)]
    )


@exact_sums.register
def _mul(layer: Mul, a: Codes, b: Codes) -> Sums:
    return (a.astype(np.int64) - layer.zero_points[0]) * (b.astype(np.int64) - layer.zero_points[1])
