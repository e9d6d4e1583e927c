"""The four GPU backends: compile a graph's kernels, and interpret each from its listing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bittrue.backends import wiring
from bittrue.backends.base import Backend, Execution, Settings
from bittrue.backends.table import BACKENDS
from bittrue.base.background import free_cores
from bittrue.base.files import Arrays, npz
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.floats import HalfLinear
from bittrue.golden.ops.movement import Reshape
from bittrue.isa.compile import CompiledKernel
from bittrue.isa.fusion import Stage, compile
from bittrue.isa.targets import architectures, target_for
from bittrue.listing.buffers import first_wrong_byte
from bittrue.listing.launch_file import Tolerance, launch_json

if TYPE_CHECKING:
    from bittrue.sim.run import LoadedKernel

POISON = np.uint8(0xCD)


def create(name: str, graph: Graph, settings: Settings) -> Backend:
    return GpuBackend(name, graph, settings)


def bins(name: str) -> list[str]:
    archs = architectures(name) if name == "rdna" else ()
    return [*(f"path {path}" for path in BACKENDS[name].paths), *archs]


@dataclass
class GpuBackend:
    isa: str
    graph: Graph
    settings: Settings

    def __post_init__(self) -> None:
        stages = compile(
            self.graph,
            self.isa,
            self.settings.arch,
            status=self.settings.status,
            prefer=self.settings.path,
            shared=self.settings.plans,
        )
        self._stages = {stage.node.output: stage for stage in stages}
        self._decoded: dict[tuple[str, str], LoadedKernel] = {}

    def files(self, golden: Tensors) -> dict[str, bytes]:
        """Return each kernel's files, from which `bittrue run` can repeat the first sample."""
        stages = self._stages.values()
        is_whole = len(next(iter(stages)).nodes) == len(self.graph.nodes)
        names = [""] if is_whole else _folders([each.node for each in stages])
        folders = dict(zip(names, stages, strict=True))
        contents = wiring.files(self.graph, folders)
        for folder, stage in folders.items():
            program, expected = stage.program, golden[stage.node.output][0]
            operands = [golden[tensor][0] for tensor in stage.inputs]
            # A tolerance of zero compares values, and so lets any NaN stand for another.
            nans = expected.dtype == np.float32 and np.isnan(expected).any()
            tolerance = {program.output: Tolerance()} if nans else None
            buffers = launch_buffers(program, operands, expected)
            kernel_files = program.files() | {
                "launch.json": launch_json(program.launch, tolerance, buffers),
                "inputs.npz": npz(buffers),
            }
            if not isinstance(stage.node.layer, HalfLinear):  # which has no one right answer
                kernel_files["expected.npz"] = npz({program.output: expected})
            contents |= {folder + name: content for name, content in kernel_files.items()}
        return contents

    def _load(self, program: CompiledKernel) -> "LoadedKernel":
        """Decode each distinct kernel once, for all its nodes, frames and chunks."""
        from bittrue.sim.run import load  # generating does not need LLVM

        if (key := (program.text, repr(program.launch))) not in self._decoded:
            kernel = self.settings.kernel or load(program.text, self.isa, program.launch)
            self._decoded[key] = kernel
        return self._decoded[key]

    def _launch(self, stage: Stage, tensors: Tensors, expected: Tensor) -> tuple[Tensor, int]:
        """Run a kernel on each sample. Return its outputs, and the first run's instructions."""
        program, operands = stage.program, [tensors[tensor] for tensor in stage.inputs]
        samples = (
            launch_buffers(program, sample, wanted)
            for *sample, wanted in zip(*operands, expected, strict=True)
        )
        outputs, instructions = [], 0
        try:
            if card := self.settings.card:
                loaded = card.load(program.device_code, program.launch)
                outputs = [loaded.run(buffers)[program.output] for buffers in samples]
            else:
                kernel = self._load(program)
                for outcome in (kernel.run(buffers, free_cores()) for buffers in samples):
                    outputs.append(outcome.buffers[program.output])
                    instructions = instructions or outcome.instructions
        except (
            ExecutionError,
            InputError,
        ) as error:  # an unreadable listing is the generator's bug
            raise ExecutionError(f"{stage.node}: {error}") from None
        return np.stack(outputs).view(expected.dtype).reshape(expected.shape), instructions

    def run(self, golden: Tensors) -> Execution:
        from bittrue.listing.threads import last_store

        graph, done = self.graph, 0
        instructions: dict[int, int] = {}
        count = 1 if graph.state else len(golden[graph.nodes[0].output])  # samples at a time

        def run_kernels(sources: Tensors) -> Tensors:
            nonlocal done
            tensors = dict(sources)
            for place, node in enumerate(graph.nodes):
                if stage := self._stages.get(node.output):
                    self.settings.status(f"{self.isa}: {node}, {place + 1} of {len(graph.nodes)}")
                    expected = golden[node.output][done : done + count]
                    tensors[node.output], executed = self._launch(stage, tensors, expected)
                    instructions.setdefault(node.output, executed)
                elif isinstance(node.layer, Reshape):
                    shape = graph.shapes[node.output]
                    tensors[node.output] = tensors[node.inputs[0]].reshape(count, *shape)
            done += count
            return tensors

        def stored_by(node: Node, sample: int, element: int) -> str:
            stage, expected = self._stages[node.output], golden[node.output][sample]
            program = stage.program
            buffers = launch_buffers(program, [tensors[t][sample] for t in stage.inputs], expected)
            byte = first_wrong_byte(tensors[node.output][sample], expected, element)
            kernel = self._load(program)
            return last_store(kernel, buffers, program.output, byte)

        tensors = graph.over_frames({t: golden[t] for t in graph.inputs}, run_kernels)
        if self.settings.card:
            return Execution(tensors)
        paths = Counter(stage.program.path for stage in self._stages.values())
        taken = ", ".join(f"{count} {path}" for path, count in paths.most_common())
        notes = [f"kernels by path: {taken}"] if paths.keys() - {"plain"} else []
        features = [
            target_for(self.isa, self.settings.arch).name,
            *(f"path {path}" for path in paths),
        ]
        return Execution(
            tensors,
            instructions=sum(instructions.values()),
            features=features,
            notes=notes,
            stored_by=stored_by,
        )


def _folders(nodes: Sequence[Node]) -> Iterator[str]:
    """Yield each kernel's folder. An operator's several kernels are numbered in running order."""
    kernels, seen = Counter(node.index for node in nodes), Counter[int]()
    for node in nodes:
        part = f"_{seen[node.index]}" if kernels[node.index] > 1 else ""
        seen[node.index] += 1
        yield f"layer{node.index}{part}/"


def launch_buffers(program: CompiledKernel, operands: Sequence[Tensor], expected: Tensor) -> Arrays:
    """Return a launch's buffers. Every output byte starts wrong, so a missed store cannot pass."""
    right = np.ascontiguousarray(expected).view(np.uint8)
    poison = np.where(right == POISON, ~POISON, POISON).view(expected.dtype)
    inputs = dict(zip(program.inputs, operands, strict=True))
    buffers = {**program.constants, **inputs, program.output: poison}
    # numpy's files have no bfloat16.
    halves = (name for name, v in buffers.items() if v.itemsize == 2 and v.dtype.name == "bfloat16")
    return buffers | {name: buffers[name].view(np.uint16) for name in halves}
