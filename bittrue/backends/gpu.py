"""The four GPU backends: a graph's kernels, each interpreted from its listing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bittrue.backends.base import Backend, Execution, Settings
from bittrue.backends.table import BACKENDS
from bittrue.base.files import Arrays, npz
from bittrue.errors import ExecutionError, InputError
from bittrue.golden.graph import Graph, Node, Tensor, Tensors
from bittrue.golden.ops.floats import HalfLinear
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
        )
        self._stages = {stage.node.output: stage for stage in stages}

    def files(self, golden: Tensors) -> dict[str, bytes]:
        """Each kernel with all that `bittrue run` needs to repeat the first sample."""
        contents: dict[str, bytes] = {}
        stages = self._stages.values()
        for stage, folder in zip(stages, _folders([each.node for each in stages]), strict=True):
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
        from bittrue.sim.run import load  # generating does not need LLVM

        return self.settings.kernel or load(program.text, self.isa, program.launch)

    def run(self, golden: Tensors) -> Execution:
        from bittrue.listing.threads import last_store

        instructions, done = 0, 0

        def step(stage: Stage, operands: Sequence[Tensor]) -> Tensor:
            nonlocal instructions, done
            node, program, done = stage.node, stage.program, done + 1
            self.settings.status(f"{self.isa}: {node}, kernel {done} of {len(self._stages)}")
            try:
                samples = (
                    launch_buffers(program, sample, expected)
                    for *sample, expected in zip(*operands, golden[node.output], strict=True)
                )
                if card := self.settings.card:
                    loaded = card.load(program.device_code, program.launch)
                    return np.stack([loaded.run(each)[program.output] for each in samples])
                kernel = self._load(program)
                outcomes = [kernel.run(buffers) for buffers in samples]
            except (ExecutionError, InputError) as error:  # an unreadable listing is our fault
                raise ExecutionError(f"{node}: {error}") from None
            instructions += outcomes[0].instructions
            return np.stack([outcome.buffers[program.output] for outcome in outcomes])

        def stored_by(node: Node, sample: int, element: int) -> str:
            stage, expected = self._stages[node.output], golden[node.output][sample]
            program = stage.program
            buffers = launch_buffers(program, [tensors[t][sample] for t in stage.inputs], expected)
            byte = first_wrong_byte(tensors[node.output][sample], expected, element)
            kernel = self._load(program)
            return last_store(kernel, buffers, program.output, byte)

        tensors = {tensor: golden[tensor] for tensor in self.graph.inputs}
        for tensor, stage in self._stages.items():
            stored = step(stage, [tensors[t] for t in stage.inputs])
            tensors[tensor] = stored.view(golden[tensor].dtype).reshape(golden[tensor].shape)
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
            tensors, instructions=instructions, features=features, notes=notes, stored_by=stored_by
        )


def _folders(nodes: Sequence[Node]) -> Iterator[str]:
    """The kernels of an operator that has several are numbered in the order they run."""
    kernels, seen = Counter(node.index for node in nodes), Counter[int]()
    for node in nodes:
        part = f"_{seen[node.index]}" if kernels[node.index] > 1 else ""
        seen[node.index] += 1
        yield f"layer{node.index}{part}/" if len(nodes) > 1 else ""


def launch_buffers(program: CompiledKernel, operands: Sequence[Tensor], expected: Tensor) -> Arrays:
    """Every output byte starts wrong, so one that is never stored cannot pass."""
    right = np.ascontiguousarray(expected).view(np.uint8)
    poison = np.where(right == POISON, ~POISON, POISON).view(expected.dtype)
    inputs = dict(zip(program.inputs, operands, strict=True))
    buffers = {**program.constants, **inputs, program.output: poison}
    # numpy's files have no bfloat16.
    return {k: v.view(np.uint16) if v.dtype.name == "bfloat16" else v for k, v in buffers.items()}
