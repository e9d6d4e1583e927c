"""Give two netlists outputs and memories of the same sizes, so that induction can pair them."""

from dataclasses import replace

from bittrue.proof.logic.netlist import Cell, Module, Nets

MEMORY = "$mem_v2"


def with_outputs_of(original: Module, mutant: Module, zero_extends: bool) -> Module:
    """Cut or extend the mutant's outputs, as their connections to the original's wires would."""

    def connected(nets: Nets, width: int) -> Nets:
        return nets[:width] + ("0",) * (width - len(nets)) * zero_extends

    outputs = {k: connected(nets, len(original.outputs[k])) for k, nets in mutant.outputs.items()}
    return replace(mutant, outputs=outputs)


def with_memories_of(other: Module, module: Module) -> Module:
    """Drop the words that no address reaches, and the columns that the other's memory lacks.

    What is read from such a column becomes an input, so a proof must hold whatever it is.
    """
    widths = {cell.name: cell.number("WIDTH") for cell in other.cells if cell.kind == MEMORY}
    cells, inputs = [], dict(module.inputs)
    for cell in module.cells:
        kept = cell
        if cell.kind == MEMORY and cell.number("WR_PORTS") and cell.name in widths:
            kept = _cut(cell, min(widths[cell.name], cell.number("WIDTH")))
            if spare := tuple(net for net in cell.output if net not in kept.output):
                inputs[f"the spare columns of {cell.name}"] = spare
        cells.append(kept)
    return replace(module, cells=cells, inputs=inputs)


def _cut(memory: Cell, width: int) -> Cell:
    whole, size = memory.number("WIDTH"), min(memory.number("SIZE"), 2 ** memory.number("ABITS"))
    data = {
        name: tuple(net for n, net in enumerate(memory.ports[name]) if n % whole < width)
        for name in ("RD_DATA", "WR_DATA", "WR_EN")
    }
    sizes = {"WIDTH": f"{width:b}", "SIZE": f"{size:b}"}
    return replace(
        memory, parameters={**memory.parameters, **sizes}, ports={**memory.ports, **data}
    )
