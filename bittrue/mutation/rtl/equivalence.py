"""Prove a mutated module equivalent to its original, with each set of parameters that it is given.

If the module's own outputs can differ, those of every module that instantiates it may not.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from bittrue.base.progress import silent
from bittrue.mutation.edits import Edit
from bittrue.mutation.elaboration import Elaboration, Parameters
from bittrue.mutation.rtl.alignment import with_outputs_of
from bittrue.mutation.rtl.induction import are_equivalent
from bittrue.proof.logic.netlist import Module, Netlist
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.rtlgen import hdl
from bittrue.rtlgen.synth.yosys import Sources

SECONDS = 20  # of CPU time, for one mutant

_TOO_LARGE = ("bt_core",)
_TOP = "instances"
_HAS_IMAGE = "has_image"
_SIGNED_OUTPUT = re.compile(r"\b(output|typedef)\b.*\bsigned\b")


def prove_equivalent(edit: Edit, designs: Sequence[Elaboration]) -> str:
    """Return the modules whose outputs are proved unchanged, or raise UndecidedError."""
    name, solver = edit.file.removesuffix(".sv"), Solver(SECONDS)
    if re.match(r"\s*(logic|initial)\b[^/]*=", edit.before):
        raise UndecidedError("the proof does not see initial values")
    if not all(each.widths_match for each in designs):
        raise UndecidedError("a port is extended or cut, so a module cannot be proved alone")
    changed = edit.apply(hdl.module(name))

    def proved(module: str) -> set[str]:
        given = sorted({p for each in designs for own, p in each.instances if own == module})
        if not given or module in _TOO_LARGE or module not in hdl.PATHS:
            raise UndecidedError(f"it may change what {module} does")
        original, mutant = (
            _original(module, tuple(given)),
            _instances(module, given, {edit.file: changed}),
        )
        if any(_images(ours) != _images(mutant[key]) for key, ours in original.items()):
            raise UndecidedError("it changes which memories are loaded from an image")
        unsigned = not any(map(_SIGNED_OUTPUT.search, hdl.sources_for(module).values()))
        if all(
            are_equivalent(ours, with_outputs_of(ours, mutant[key], unsigned), solver)
            for key, ours in original.items()
        ):
            return {module}
        parents = {outer for each in designs for outer, inner in each.nesting if inner == module}
        if not (parents := {each for each in parents if not each.endswith("_bench")}):
            raise UndecidedError(f"it may change what {module} does")
        return set().union(*map(proved, sorted(parents)))

    return ", ".join(sorted(proved(name)))


def _images(module: Module) -> set[str]:
    return {name for name in module.signals if name.endswith(_HAS_IMAGE)}


@lru_cache(maxsize=8)
def _original(module: str, given: tuple[Parameters, ...]) -> dict[str, Module]:
    return _instances(module, given, {})


def _instances(
    module: str, given: Sequence[Parameters], changed: Mapping[str, str]
) -> dict[str, Module]:
    lines = [f"{module} #({hdl.parameters(dict(each))}) u{n} ();" for n, each in enumerate(given)]
    top = "\n".join([f"module {_TOP};", *lines, "endmodule\n"])
    # Without its image, a ROM may hold anything. A wire shows that it had one.
    marker = f"(* keep *) wire {_HAS_IMAGE} = 1;"
    sources = {
        file: re.sub(r"initial \$readmemh.*", marker, changed.get(file, text))
        for file, text in hdl.sources_for(module).items()
    }
    netlist = Netlist(Sources(_TOP, sources | {f"{_TOP}.sv": top}, {}), silent, hierarchy=True)
    found = netlist.children(_TOP)
    assert len(found) == len(given)
    return found
