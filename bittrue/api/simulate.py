"""Generate a model for its backends, run each, and check it against the golden model."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from bittrue.api.report import Report
from bittrue.api.rtl_choice import RtlChoice
from bittrue.api.sim_run import SimRun
from bittrue.backends import selection
from bittrue.backends.base import Settings
from bittrue.base import files
from bittrue.base.progress import showing
from bittrue.check import case, replay
from bittrue.check.layers import layer_rows
from bittrue.check.run import gathered
from bittrue.check.verdict import Remarks
from bittrue.errors import InputError
from bittrue.golden import arrays
from bittrue.golden.arrays import Samples
from bittrue.golden.importers.load import Target, load
from bittrue.listing.device import card as cards
from bittrue.rtlgen.options import read_options


def simulate(
    target: Target,
    backend: str | Sequence[str] | None = None,
    *,
    input: Samples | None = None,
    expect: Samples | None = None,
    seed: int = Settings.seed,
    reset_every: int | None = None,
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
    simulator: str | None = None,
    device: bool = False,
    force: bool = False,
    progress: bool = False,
) -> Report:
    """Runs `target` on each backend and compares every tensor with the golden model's.

    Bad arguments raise InputError; whatever goes wrong in a backend is in the report. With `out`,
    each backend's files are kept in a folder of its name there. `rtl` names a generated folder to
    check in place of fresh RTL; nothing is written into it. `dut` names the sources of your
    RTL, which then is the rtl backend, and the only one unless `backend` names more.
    `force` overwrites files in `out` that were edited, or that bittrue did not write.
    """
    choice = RtlChoice(netlist, part, rtl, dut, top, max_cycles, simulator)
    if is_dut := choice.is_dut:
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
    source, rtl_flags = choice.resolve(target, names, settings, lanes is not None or bool(options))
    if rtl is not None and out is not None:
        _check_apart(Path(rtl), [Path(out, name) for name in names if waves or name != "rtl"])
    model_file = None
    if against_runtime:
        from bittrue.check import against_runtime as runtime_check  # slow to import

        model_file = runtime_check.model_file(target, layer)
    flags = {"input": input, "layer": layer, "match": match, "seed": seed, "lanes": lanes}
    flags["reset-every"] = reset_every
    flags |= {"option": replay.option_flag(options), "arch": arch != Settings.arch and arch}

    with showing(progress) as status, ExitStack() as stack:
        model = (saved.graph if saved else target), layer, match
        others = [*names[1:], *(["the runtime"] if against_runtime else [])]
        graph = choice.dut_graph(*model, source, others) if is_dut else load(*model)
        inapplicable = selection.inapplicable(backend, graph, settings.arch)
        names = [name for name in names if name not in inapplicable]
        if "rtl" in inapplicable and (waves or netlist or rtl is not None):
            raise InputError(inapplicable["rtl"])
        status("golden: running the model")
        given = saved.named_inputs if saved else input
        samples, labels = stack.enter_context(
            choice.stimulus(graph, given, seed, expect is None, reset_every)
        )
        run = SimRun(
            samples,
            replace(settings, source=source, simulator_name=choice.other_simulator, status=status),
            force,
        )
        if expect is not None:
            from bittrue.check import expectation  # slow to import

            recorded = stack.enter_context(expectation.opened(graph, expect, samples.count))
            run.references["expect"] = recorded.check
        if model_file:
            run.references["runtime"] = lambda golden, _: runtime_check.check(
                model_file, graph, golden, status
            )
        for name in names:
            folder = None if out is None else Path(out, "dut" if is_dut and name == "rtl" else name)
            run.add_backend(name, folder, waves and name == "rtl", card)
        results, outputs = run.complete()
        if is_dut:
            from bittrue.check.dut import judged_by_outputs  # slow to import

            golden = (outputs[key] for key in arrays.keys("golden", graph.outputs))
            results["rtl"] = judged_by_outputs(results["rtl"], golden)
        if expect is not None:
            results["expect"] = recorded.explained(results["expect"], samples)

    more: dict[str, Mapping[str, object]] = {
        "rtl": rtl_flags,
        "expect": {"expect": expect},
        "runtime": {"against-runtime": True},
    }
    for row, result in results.items():
        name = "golden" if row in run.references else row.removesuffix("-device")
        again = {"backend": name, **flags, **more.get(row, {}), "device": result.card is not None}
        if labels and (wrong := result.mismatch):
            note = f"sample {wrong.sample} is {labels[wrong.sample]}"
            result = replace(result, notes=(*result.notes, note))
        results[row] = replace(result, replay=replay.command("sim", target, again))
    remarks = gathered(samples.remarks, results)
    remarks |= Remarks(unchecked=tuple(f"{name}: {why}" for name, why in inapplicable.items()))
    expected, runtime = results.pop("expect", None), results.pop("runtime", None)
    whole = {"backend": ",".join(names) or "golden", **flags, **rtl_flags, "expect": expect}
    whole |= {"against-runtime": against_runtime, "device": device}
    return Report(
        target=graph.name if layer is None else f"{graph.name}, layer {layer}",
        layers=len({node.index for node in graph.nodes}),
        samples=samples.count,
        quantized=samples.is_real,
        macs=graph.macs,
        match=graph.match,
        rounding=sorted({node.layer.requant.rule for node in graph.nodes if node.layer.requant}),
        backends=results,
        expect=expected,
        runtime=runtime,
        remarks=remarks,
        outputs=outputs,
        inapplicable=inapplicable,
        model=layer_rows(graph),
        replay=replay.command("sim", target, whole),
    )


def _saved_example(target: Target) -> case.Example | None:
    """Read the target as a saved fuzz case, with its settings. Return None if it is not one."""
    is_saved = isinstance(target, str | os.PathLike) and Path(target).suffix.lower() == case.SUFFIX
    return case.read(Path(str(target))) if is_saved else None


def _check_apart(checked: Path, written: Sequence[Path]) -> None:
    if any(folder.resolve().is_relative_to(checked.resolve()) for folder in written):
        raise InputError(f"this would write into {checked}, which it checks: give another --out")
