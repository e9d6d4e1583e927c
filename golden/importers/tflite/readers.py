"""The reader of each supported operator."""

from collections.abc import Callable

from bittrue.golden.importers.tflite import (
    binary,
    folding,
    indices,
    islands,
    matmul,
    moving,
    normalizing,
    pointwise,
    recurrent,
    reducing,
    resizing,
    slicing,
    unary,
    variables,
    weighted,
)
from bittrue.golden.importers.tflite.operators import Operator, Reading

Reader = Callable[[Operator], Reading]

# These never work across axis 0, unless broadcasting moves it.
PER_SAMPLE: dict[str, Reader] = {
    "ABS": pointwise.absolute,
    "ADD": binary.add,
    "AVERAGE_POOL_2D": reducing.average_pool_2d,
    "CONV_2D": weighted.conv_2d,
    "DEPTHWISE_CONV_2D": weighted.depthwise_conv_2d,
    "DEPTH_TO_SPACE": resizing.depth_to_space,
    "DEQUANTIZE": unary.dequantize,
    "ELU": unary.elu,
    "EXP": unary.exp,
    "GELU": unary.gelu,
    "HARD_SWISH": pointwise.hard_swish,
    "LEAKY_RELU": pointwise.leaky_relu,
    "LOG": unary.log,
    "LOGISTIC": unary.logistic,
    "MAXIMUM": pointwise.extreme,
    "MAX_POOL_2D": reducing.max_pool_2d,
    "MINIMUM": pointwise.extreme,
    "MUL": binary.mul,
    "PRELU": pointwise.prelu,
    "QUANTIZE": unary.quantize,
    "RELU": unary.relu,
    "RELU6": unary.relu,
    "RELU_0_TO_1": unary.relu,
    "RELU_N1_TO_1": unary.relu,
    "RESIZE_BILINEAR": resizing.bilinear,
    "RESIZE_NEAREST_NEIGHBOR": resizing.nearest,
    "RSQRT": pointwise.rsqrt,
    "SPACE_TO_DEPTH": resizing.space_to_depth,
    "SQUARED_DIFFERENCE": pointwise.squared_difference,
    "SUB": binary.sub,
    "TANH": unary.tanh,
    "TRANSPOSE_CONV": weighted.transpose_conv,
}

# Each of the others counts as working across axis 0, unless it sets `Operator.axes`.
READERS: dict[str, Reader] = PER_SAMPLE | {
    "ARG_MAX": reducing.arg_max,
    "ARG_MIN": reducing.arg_max,
    "ASSIGN_VARIABLE": variables.assign,
    "BATCH_MATMUL": matmul.batch_matmul,
    "BATCH_TO_SPACE_ND": resizing.batch_to_space,
    "BROADCAST_TO": slicing.broadcast_to,
    "CALL_ONCE": variables.call_once,
    "CONCATENATION": moving.concatenation,
    "EMBEDDING_LOOKUP": slicing.embedding_lookup,
    "EXPAND_DIMS": moving.reshape,
    "FILL": folding.fill,
    "FULLY_CONNECTED": weighted.fully_connected,
    "GATHER": slicing.gather,
    "L2_NORMALIZATION": normalizing.l2_normalization,
    "MEAN": reducing.mean,
    "MIRROR_PAD": slicing.mirror_pad,
    "PACK": moving.pack,
    "PAD": moving.pad,
    "PADV2": moving.pad,
    "READ_VARIABLE": variables.read,
    "REDUCE_MAX": reducing.extreme,
    "REDUCE_MIN": reducing.extreme,
    "RESHAPE": moving.reshape,
    "REVERSE_V2": slicing.reverse,
    "SHAPE": folding.shape,
    "SLICE": slicing.slice_of,
    "SOFTMAX": normalizing.soft_max,
    "SPACE_TO_BATCH_ND": resizing.space_to_batch,
    "SPLIT": slicing.split,
    "SPLIT_V": slicing.split_v,
    "SQUEEZE": moving.reshape,
    "STRIDED_SLICE": slicing.strided_slice,
    "SUM": reducing.mean,
    "SVDF": recurrent.svdf,
    "TILE": slicing.tile,
    "TRANSPOSE": moving.transpose,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": recurrent.lstm,
    "UNPACK": slicing.unpack,
    "VAR_HANDLE": variables.handle,
}


def reader_of(operator: Operator) -> Reader | None:
    if islands.is_on_island(operator):
        return islands.function
    if indices.is_on_indices(operator):
        return indices.at_run_time
    return folding.on_indices if folding.is_on_indices(operator) else READERS.get(operator.name)
