"""The API function of `bittrue prove`, which tries each property of a design in turn."""

import math
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from numbers import Real
from pathlib import Path

from bittrue.backends import selection
from bittrue.backends.base import Folder, Settings
from bittrue.backends.dut_target import Sources, graph_for, read_dut, read_target, source_paths
from bittrue.base import files, output_folder, schema
from bittrue.base.progress import showing
from bittrue.check import replay
from bittrue.check.run import on_host
from bittrue.check.verdict import NO_REMARKS, Remarks
from bittrue.errors import InputError
from bittrue.golden.importers.load import Target, load
from bittrue.proof.goals import Generated, Goal, UserDesign
from bittrue.proof.logic.solver import Solver, UndecidedError
from bittrue.proof.report import ProofReport
from bittrue.proof.result import Finding, Property, Standing
from bittrue.rtlgen.hdl import identifier
from bittrue.rtlgen.options import read_options
from bittrue.rtlgen.synth import yowasp

DEFAULT_SECONDS = 300


def prove(
    target: Target,
    *,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    rtl: files.PathLike | None = None,
    dut: Sources | None = None,
    top: str | None = None,
    only: str | Sequence[str] = (),
    seconds: float = DEFAULT_SECONDS,
    out: files.PathLike | None = None,
    progress: bool = False,
) -> ProofReport:
    """Prove the RTL of `target`: as generated, as edited in the folder `rtl`, or a user's `dut`.

    Each property gets `seconds` of CPU time. A counterexample is replayed in simulation, and its
    inputs and waves are kept in `out`, if that is given.
    """
    if not (isinstance(seconds, Real) and 0 < float(seconds) < math.inf):
        raise InputError(f"seconds must be a positive number, not {seconds!r}")
    is_dut = (dut, top) != (None, None)
    if is_dut + (rtl is not None) + (lanes is not None or bool(options)) > 1:
        raise InputError("choose one of --dut, --rtl, and --lanes with --option")
    if rtl is not None and not Path(rtl).is_dir():
        raise InputError(f"{Path(rtl)} is not a folder")
    Solver(seconds)  # to fail at once if it is not installed
    tools = {"yosys": yowasp.version("yosys"), "bitwuzla": metadata.version("bitwuzla")}
    subject: Generated | UserDesign
    with showing(progress) as status:
        if is_dut:
            own = read_dut(target, dut, top, None)
            graph = graph_for(read_target(target, layer, match), own)
            subject, name, remarks = UserDesign(graph, own, status), own.top, NO_REMARKS
        else:
            graph = load(target, layer, match)
            pieces, settings = (
                selection.split("rtl", graph),
                Settings(read_options(lanes, options), status=status),
            )
            settings = settings if rtl is None else replace(settings, source=Folder(Path(rtl)))
            subject = Generated(selection.core_of(pieces), settings)
            name, remarks = (
                subject.design.top,
                on_host(list(map(str, (*pieces.before, *pieces.after)))),
            )
        goals, properties = dict(subject.goals()), {}
        for each in _chosen(list(goals), [only] if isinstance(only, str) else only):
            status(f"proving: {each}")
            folder = None if out is None else Path(out, identifier(each))
            properties[each] = _attempted(goals[each], seconds, folder)
    left = "; ".join(each for each in goals if each not in properties)
    remarks |= Remarks(
        unchecked=tuple(filter(None, [subject.unchecked, left and f"not tried: {left}"]))
    )
    flags: dict[str, object] = {"layer": layer, "match": match, "lanes": lanes, "rtl": rtl}
    flags |= {"option": replay.option_flag(options), "dut": source_paths(dut) or None, "top": top}
    return ProofReport(
        graph.name, name, properties, tools, replay.command("prove", target, flags), remarks
    )


def _chosen(names: Sequence[str], only: Sequence[str]) -> list[str]:
    """Return the properties that --only names. The part before a comma selects a whole group."""
    groups = {name: name.partition(",")[0] for name in names}
    wanted = {
        schema.choose("property", each, dict.fromkeys([*groups.values(), *names])) for each in only
    }
    return [name for name in names if not only or wanted & {name, groups[name]}]


def _attempted(goal: Goal, seconds: float, folder: Path | None) -> Property:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            found = goal(Solver(seconds), Path(scratch))
        except UndecidedError as error:
            found = Finding(Standing.UNDECIDED, str(error))
        contents = {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}
    kept = []
    if folder and (contents or folder.exists()):  # an earlier counterexample must not stay
        kept = [str(path) for path in output_folder.write(folder, "prove", contents)]
    return Property(found.standing, found.detail, time.perf_counter() - started, found.depth, kept)
