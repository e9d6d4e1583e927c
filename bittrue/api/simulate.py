"""Generate a model for its backends, run each, and check it against the golden model."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bittrue.api.report import Report
from bittrue.api.rtl_choice import RtlChoice
from bittrue.backends import selection
from bittrue.backends.base import Settings
from bittrue.base import files, output_folder
from bittrue.base.progress import showing
from bittrue.check import against_runtime as runtime_check
from bittrue.check import case, expectation, replay, stimulus
from bittrue.check.layers import layer_rows
from bittrue.check.result import BackendResult
from bittrue.check.run import BackendCheck, gathered
from bittrue.check.verdict import Remarks
from bittrue.check.warnings import model_remarks
from bittrue.errors import BittrueError, InputError, ToolError
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples
from bittrue.golden.graph import Tensors
from bittrue.golden.importers.load import Target, load
from bittrue.listing.device import card as cards
from bittrue.rtlgen.options import read_options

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
    is_dut = (dut, top, max_cycles) != (None, None, None)
    if is_dut:
        backend = ["rtl", *selection.named("rtl" if backend is None else backend)]
    backend = "all" if backend is None else backend
    names = selection.select(backend)
    card = cards.open_card(names) if device else None
    if waves and (out is None or "rtl" not in names):
        raise InputError("waves need the rtl backend and an output folder")
    settings = Settings(read_options(lanes, options), arch, seed)
    if saved := _saved_example(target):
        if input is not None or lanes is not None or options:
            raise InputError(f"{target} holds its own input, lanes and options")
        settings = saved.settings
    choice = RtlChoice(netlist, part, rtl, dut, top, max_cycles)
    source, rtl_flags = choice.resolve(target, names, settings, lanes is not None or bool(options))
    if rtl is not None and out is not None:
        _check_apart(Path(rtl), [Path(out, name) for name in names if waves or name != "rtl"])
    model_file = runtime_check.model_file(target, layer) if against_runtime else None
    flags = {"input": input, "layer": layer, "match": match, "seed": seed, "lanes": lanes}
    flags |= {"option": replay.option_flag(options), "arch": arch != Settings.arch and arch}

    def replayable(result: BackendResult, name: str, more: Mapping[str, object]) -> BackendResult:
        command = replay.command("sim", target, {"backend": name, **flags, **more})
        return replace(result, replay=command, execution=None)

    with showing(progress) as status:
        graph = load(saved.graph if saved else target, layer, match)
        inapplicable = selection.inapplicable(backend, graph)
        names = [name for name in names if name not in inapplicable]
        if "rtl" in inapplicable and (waves or netlist or rtl is not None):
            raise InputError(inapplicable["rtl"])
        status("golden: running the model")
        golden = saved.golden if saved else stimulus.golden_tensors(graph, input, seed)
        remarks, expected, runtime = model_remarks(graph, golden), None, None
        if expect is not None:
            expected = expectation.check(graph, golden, expect)
            expected = replayable(expected, "golden", {"expect": expect})
        if model_file:
            runtime = runtime_check.check(model_file, graph, golden, status)
            runtime = replayable(runtime, "golden", {"against-runtime": True})
        results, outputs = {}, arrays.outputs(graph, golden, "golden")

        def keep(row: str, result: BackendResult, name: str, more: Mapping[str, object]) -> None:
            results[row] = replayable(result, name, more)
            if result.execution:
                outputs.update(arrays.outputs(graph, result.execution.tensors, row))

        settings = replace(settings, source=source, status=status)
        for name in names:
            folder = None if out is None else Path(out, "dut" if is_dut and name == "rtl" else name)
            with _keeping_waves(folder if waves and name == "rtl" else None, force) as draft:
                check = BackendCheck(name, graph, replace(settings, waves=draft))
                result = _write_and_run(check, golden, remarks, folder, force)
            keep(name, result, name, rtl_flags if name == "rtl" else {})
            if card and name in cards.ISAS:
                if result.error:  # a kernel that hangs the interpreter would hang the card
                    stopped = ToolError(f"not run, as {name} did not finish in the interpreter")
                    result = BackendResult(0, error=stopped)
                else:
                    check = BackendCheck(name, graph, replace(settings, card=card))
                    result = check.run(golden, remarks)
                keep(f"{name}-device", replace(result, card=card.name), name, {"device": True})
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
        remarks=gathered(remarks, results),
        outputs=outputs,
        inapplicable=inapplicable,
        model=layer_rows(graph),
        replay=replay.command("sim", target, whole),
    )


def _saved_example(target: Target) -> case.Example | None:
    """A failure that a campaign saved, with the settings that it failed under."""
    is_saved = isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == case.SUFFIX
    return case.read(Path(str(target))) if is_saved else None


def _check_apart(checked: Path, written: Sequence[Path]) -> None:
    if any(folder.resolve().is_relative_to(checked.resolve()) for folder in written):
        raise InputError(f"this would write into {checked}, which it checks: give another --out")


@contextmanager
def _keeping_waves(folder: Path | None, force: bool) -> Iterator[Path | None]:
    """A file for the simulator to write, which then goes to `folder` as any generated file does."""
    if folder is None:
        yield None
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield (draft := Path(scratch, WAVES))
        if draft.exists():
            output_folder.write(folder, WAVES, {WAVES: draft.read_bytes()}, force)


def _write_and_run(
    check: BackendCheck, golden: Tensors, remarks: Remarks, folder: Path | None, force: bool
) -> BackendResult:
    started = time.perf_counter()
    if check.name == "rtl" and check.settings.folder:
        folder = check.settings.folder
    elif folder:
        try:
            contents = check.files(golden)
        except BittrueError as error:
            return BackendResult(time.perf_counter() - started, error=error, remarks=remarks)
        output_folder.write(folder, check.name, contents, force)  # no fault of the backend's
        if (folder / WAVES).exists():
            output_folder.write(folder, WAVES, {})  # an earlier run's would mislead
    return replace(check.run(golden, remarks), seconds=time.perf_counter() - started, folder=folder)
