"""No input makes an accumulator or an address of the generated design overflow."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bittrue.base.text import counted
from bittrue.check import vectors
from bittrue.golden import reference
from bittrue.golden.graph import Node, Tensor
from bittrue.golden.ops.weighted import Conv2d, Linear
from bittrue.golden.quant.validate import INT8, signed_bits
from bittrue.proof.logic.netlist import Cell, Module, Net
from bittrue.proof.logic.solver import UndecidedError
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.descriptor import Unit
from bittrue.rtlgen.external.compiler import Compiled
from bittrue.rtlgen.schedule.task import Integers, Task

_DATA_PORTS = ("x_dout", "s_axis_tdata")
_HANDSHAKES = (
    "done",
    "x_addr",
    "y_addr",
    "y_we",
    "s_axis_tready",
    "m_axis_tvalid",
    "m_axis_tlast",
    "m_axis_tkeep",
)
_LOOK_UPS = ("u_core.u_elementwise.", "u_core.u_formula.")  # whose tables are addressed by data
_BITWISE = ("$mux", "$pmux", "$dff", "$and", "$or", "$xor", "$not")


class Overflow(NamedTuple):
    node: Node
    what: str
    given: Tensor | None  # the layer's input, if one was found that does it


def _extremes(task: Task, subtracts: bool) -> tuple[Integers, Integers]:
    """Return the lowest and highest accumulator of a pass, without and with its bias.

    The terms of a sum have independent inputs, so its extremes are the sums of their extremes.
    """
    ends = np.array(INT8)
    if task.unit is Unit.MAC:
        by_end = [np.multiply(task.weights, end - task.fill) for end in INT8]
        own = np.stack([np.minimum(*by_end).sum(axis=1), np.maximum(*by_end).sum(axis=1)])
        raw = own if subtracts else own + task.fill * task.weights.sum(axis=1)
        return raw, own + task.bias
    if task.unit is Unit.TABLE:
        ends = np.array([task.table.min(axis=1).sum(), task.table.max(axis=1).sum()])
    elif task.unit is Unit.PRODUCT:
        ends = np.outer(ends - task.fill, ends - task.second_zero).ravel()
    return np.zeros(1, np.int64), ends[:, None] + task.bias


def overflows(
    plan: Plan | Compiled, accumulator_bits: int, sum_bits: int
) -> tuple[list[Overflow], str]:
    """Return the layers that can overflow, and a description of the bits that are needed.

    An accumulator as wide as the biased sum may wrap along the way, as the result is still right.
    """
    nodes = {node.output: node for node in plan.program.graph.nodes}
    subtracts, found, needs = not plan.hardware.arithmetic.fast_mac, [], [1, 1]
    for entry in plan.program.entries:
        if entry.layer is None or entry.task.formula:
            continue
        node, bits = nodes[entry.layer], map(signed_bits, _extremes(entry.task, subtracts))
        own, biased = bits
        needs = [max(needs[0], own), max(needs[1], biased)]
        if own > accumulator_bits < sum_bits:
            what = f"{node} needs an accumulator of {own} bits, and has {accumulator_bits}"
            found.append(Overflow(node, what, _witness(node, accumulator_bits, subtracts)))
        elif biased > sum_bits:
            what = f"{node} needs {biased} bits for a sum with its bias, and has {sum_bits}"
            found.append(Overflow(node, what, _witness(node, sum_bits, None)))
    return (
        found,
        f"{needs[0]} of {accumulator_bits} bits, and {needs[1]} of {sum_bits} with the bias",
    )


def _witness(node: Node, bits: int, subtracts: bool | None) -> Tensor | None:
    """Find an input that needs over `bits` bits. With `subtracts` None, the bias counts."""
    if not isinstance(layer := node.layer, Conv2d | Linear):
        return None
    conv = layer.as_conv()
    weights = conv.weights.astype(np.int64) - conv.weight_zero_point.reshape(-1, 1, 1, 1)
    folded = 0 if subtracts else conv.input_zero_point * weights.sum(axis=(1, 2, 3))
    offset = 0 if subtracts is None else folded - conv.bias
    for sign in (1, -1):
        x = vectors.extreme_sum(conv, sign, offset)
        if signed_bits(reference.exact_sums(conv, x) + offset) > bits:
            return x
    return None


def check_independent(top: Module) -> str:
    """Show that no path leads from the data to an address, an enable or a handshake."""
    readers: dict[Net, list[tuple[Cell, str, int]]] = defaultdict(list)
    for cell in top.cells:
        for port, nets in cell.ports.items():
            for n, net in enumerate(nets if nets is not cell.output else ()):
                readers[net].append((cell, port, n))
    pending = [net for port in _DATA_PORTS for net in top.inputs.get(port, ())]
    reached = set(pending)
    for net in pending:
        pending += (new := {each for use in readers[net] for each in _affected(*use)} - reached)
        reached |= new
    memories = [c for c in top.cells if "RD_ADDR" in c.ports and not c.name.startswith(_LOOK_UPS)]
    controls = {name: top.outputs.get(name, ()) for name in _HANDSHAKES}
    for cell in memories:
        ports = ("RD_ADDR", "WR_ADDR", "WR_EN")
        controls[f"the address of {cell.name}"] = sum((cell.ports[each] for each in ports), ())
    for name, nets in controls.items():
        if reached.intersection(nets):
            raise UndecidedError(f"{name} may depend on the data, so no one run covers every input")
    return f"no address of its {counted(len(memories), 'memory bank')} depends on the data"


def _affected(cell: Cell, port: str, bit: int) -> Iterator[Net]:
    output = cell.output
    if port == "WR_DATA":
        output = output[bit % cell.number("WIDTH") :: cell.number("WIDTH")]
    elif cell.kind in _BITWISE and port in "ABD" and len(cell.ports[port]) % len(output) == 0:
        output = (output[bit % len(output)],)
    return (net for net in output if isinstance(net, int))
