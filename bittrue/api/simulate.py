"""Generating a model for its backends, running each, and holding it to the golden model."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bittrue.api.report import Report
from bittrue.backends import selection
from bittrue.backends.base import Settings
from bittrue.backends.hosted import Hosted
from bittrue.base import files, output_folder
from bittrue.base.progress import showing
from bittrue.check import against_runtime as runtime_check
from bittrue.check import case, expectation, replay, stimulus
from bittrue.check.compare import first_mismatch
from bittrue.check.layers import layer_rows, layer_verdicts, rtl_timing
from bittrue.check.result import BackendResult, caveats
from bittrue.check.warnings import data_warnings
from bittrue.errors import BittrueError, InputError, ToolError
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Graph, Tensors
from bittrue.golden.importers.load import Target, load
from bittrue.listing.device import card as cards
from bittrue.rtlgen.options import read_options
from bittrue.rtlgen.synth.parts import Simulation, netlist_part

WAVES = "waves.fst"


def simulate(
    target: Target,
    backend: str | Sequence[str] | None = None,
    *,
    input: Samples | None = None,
    expect: Samples | None = None,
    seed: int = Settings.seed,
    layer: int | None = None,
    match: str | None = None,
    lanes: int | None = None,
    options: Mapping[str, object] | None = None,
    arch: str = Settings.arch,
    waves: bool = False,
    out: files.PathLike | None = None,
    against_runtime: bool = False,
    netlist: bool = False,
    part: str | None = None,
    rtl: files.PathLike | None = None,
    dut: files.PathLike | Sequence[files.PathLike] | None = None,
    top: str | None = None,
    max_cycles: int | None = None,
    device: bool = False,
    force: bool = False,
    progress: bool = False,
) -> Report:
    """Runs `target` on each backend and compares every tensor with the golden model's.

    Bad arguments raise InputError; whatever goes wrong in a backend is in the report. With `out`,
    each backend's files are kept in a folder of its name there. `rtl` names a generated folder to
    check in place of fresh RTL; nothing is written into it. `dut` names the sources of your
    own design, which then is the rtl backend, and the only one unless `backend` names more.
    `force` overwrites files in `out` that were edited, or that bittrue did not write.
    """
    own = (dut, top, max_cycles) != (None, None, None)
    if backend is None:
        backend = "rtl" if own else "all"
    if own:
        backend = ["rtl", *selection.named(backend)]
    names, folders = selection.select(backend), {"rtl": "dut" if own else "rtl"}
    card = cards.open_card(names) if device else None
    if waves and (out is None or "rtl" not in names):
        raise InputError("waves need the rtl backend and an output folder")
    waves_file = Path(out or "", folders["rtl"], WAVES) if waves else None
    settings = Settings(read_options(lanes, options), arch, seed)
    if saved := _saved_example(target):
        if input is not None or lanes is not None or options:
            raise InputError(f"{target} holds its own input, lanes and options")
        settings = saved.settings
    settings = replace(settings, netlist=_netlist(netlist, part, names))
    if rtl is not None:
        if lanes is not None or options:
            raise InputError(f"{rtl} keeps the lanes and options that it was generated with")
        _check_edited(Path(rtl), names, out, waves)
        settings = replace(settings, edited=Path(rtl))
    model_file = runtime_check.model_file(target, layer) if against_runtime else None
    flags = {"input": input, "layer": layer, "match": match, "seed": seed, "lanes": lanes}
    flags["option"] = replay.option_flag(options)
    flags["arch"] = None if arch == Settings.arch else arch
    rtl_flags: dict[str, object] = {"netlist": netlist, "part": part, "rtl": rtl}
    if own:
        from bittrue.backends.dut import read_dut

        if lanes is not None or options or netlist or rtl is not None:
            raise InputError("--lanes, --option, --netlist and --rtl do not apply to --dut")
        design = read_dut(target, dut, top, max_cycles)
        settings, rtl_flags = replace(settings, dut=design), design.flags

    def replayable(result: BackendResult, name: str, more: Mapping[str, object]) -> BackendResult:
        command = replay.command("sim", target, {"backend": name, **flags, **more})
        return replace(result, replay=command)

    with showing(progress) as status:
        graph = load(saved.graph if saved else target, layer, match)
        inapplicable = _inapplicable(graph, backend)
        names = [name for name in names if name not in inapplicable]
        if "rtl" in inapplicable and (waves or netlist or rtl is not None):
            raise InputError(inapplicable["rtl"])
        status("golden: running the model")
        golden = saved.golden if saved else stimulus.golden_tensors(graph, input, seed)
        warnings = [*data_warnings(graph, golden), *(design.rtl.warnings if own else ())]
        expected = runtime = None
        if expect is not None:
            expected = expectation.check(graph, golden, expect)
            expected = replayable(expected, "golden", {"expect": expect})
        if model_file:
            runtime = runtime_check.check(model_file, graph, golden, status)
            runtime = replayable(runtime, "golden", {"against-runtime": True})
        results, outputs = {}, arrays.outputs(graph, golden, "golden")
        settings = replace(settings, status=status)
        for name in names:
            folder = None if out is None else Path(out, folders.get(name, name))
            with _keeping_waves(waves_file if name == "rtl" else None, force) as draft:
                tracing = replace(settings, waves=draft)
                result, theirs = _check_backend(name, graph, golden, tracing, folder, force)
            results[name] = replayable(result, name, rtl_flags if name == "rtl" else {})
            outputs |= theirs
            if card and name in cards.ISAS:
                if result.error:  # a kernel that hangs the interpreter would hang the card
                    stopped = ToolError(f"not run, as {name} did not finish in the interpreter")
                    result, theirs = BackendResult(0, error=stopped), {}
                else:
                    on_card = replace(settings, card=card)
                    result, theirs = _check_backend(name, graph, golden, on_card, None, force)
                result = replace(result, card=card.name)
                results[f"{name}-device"] = replayable(result, name, {"device": True})
                outputs |= theirs
    whole = {"backend": ",".join(names) or "golden", **flags, **rtl_flags, "expect": expect}
    whole |= {"against-runtime": against_runtime, "device": device}
    return Report(
        target=graph.name if layer is None else f"{graph.name}, layer {layer}",
        layers=len({node.index for node in graph.nodes}),
        samples=len(golden[graph.inputs[0]]),
        macs=graph.macs,
        match=graph.match,
        rounding=sorted({node.layer.requant.rule for node in graph.nodes if node.layer.requant}),
        backends=results,
        expect=expected,
        runtime=runtime,
        caveats=caveats(graph),
        warnings=warnings,
        outputs=outputs,
        inapplicable=inapplicable,
        model=layer_rows(graph),
        replay=replay.command("sim", target, whole),
    )


def _saved_example(target: Target) -> case.Example | None:
    """A failure that a campaign saved, with the settings that it failed under."""
    is_saved = isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == case.SUFFIX
    return case.read(Path(str(target))) if is_saved else None


def _inapplicable(graph: Graph, backend: str | Sequence[str]) -> dict[str, str]:
    """Why some of "all" cannot run the model. To ask for one of them by name is an error."""
    reasons = {n: why for n in selection.select(backend) if (why := selection.refusal(n, graph))}
    for name, reason in reasons.items():
        if name in selection.named(backend):
            raise InputError(reason)
    return reasons


def _netlist(wanted: bool, part: str | None, names: Sequence[str]) -> Simulation | None:
    if wanted and "rtl" not in names:
        raise InputError("a netlist needs the rtl backend")
    chosen = netlist_part(wanted, part)
    return chosen.family.simulation if chosen else None


def _check_edited(
    folder: Path, names: Sequence[str], out: files.PathLike | None, waves: bool
) -> None:
    if "rtl" not in names:
        raise InputError("an RTL folder needs the rtl backend")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    for name in names:
        writes = out is not None and (waves or name != "rtl")
        if writes and Path(out or "", name).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"this would write into {folder}, which it checks: give another --out")


@contextmanager
def _keeping_waves(path: Path | None, force: bool) -> Iterator[Path | None]:
    """A file for the simulator to write, which then goes to `path` as any generated file does."""
    if path is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (draft := Path(folder, WAVES))
        if draft.exists():
            output_folder.write(path.parent, WAVES, {WAVES: draft.read_bytes()}, force)


def _check_backend(
    name: str, graph: Graph, golden: Tensors, settings: Settings, folder: Path | None, force: bool
) -> tuple[BackendResult, files.Arrays]:
    started = time.perf_counter()
    golden = stimulus.as_computed_by(name, graph, golden)
    edited = settings.edited if name == "rtl" else None
    try:
        settings.status(f"{name}: generating")
        backend = Hosted(name, graph, settings)
        contents = backend.files(golden) if folder and not edited else {}
    except BittrueError as error:
        return BackendResult(time.perf_counter() - started, error=error), {}
    if edited:
        folder = edited
    elif folder:
        output_folder.write(
            folder, name, contents, force
        )  # a bad folder is no fault of the backend's
        if (folder / WAVES).exists():
            output_folder.write(folder, WAVES, {})  # an earlier run's would mislead
    try:
        settings.status(f"{name}: building and running")
        execution = backend.run(golden)
        mismatch = first_mismatch(backend.core, golden, execution)
    except BittrueError as error:
        return BackendResult(time.perf_counter() - started, error=error, folder=folder), {}
    result = BackendResult(
        time.perf_counter() - started,
        compared=sum(golden[tensor].size for tensor in backend.checked(execution)),
        cycles=execution.cycles,
        instructions=execution.instructions,
        mismatch=mismatch,
        folder=folder,
        host=backend.host_work,
        notes=execution.notes,
        by_layer=tuple(layer_verdicts(graph, backend, execution, mismatch)),
        timing=rtl_timing(graph, backend.core, settings, execution.cycles),
    )
    row = f"{name}-device" if settings.card else name
    return result, arrays.outputs(graph, execution.tensors, row)
