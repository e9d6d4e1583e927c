"""The static analyses of one kernel, each made when it is first needed."""

from functools import cached_property

from bittrue.sim.hazards.branches import Branches
from bittrue.sim.hazards.dependence import Dependence
from bittrue.sim.hazards.flow import Flow
from bittrue.sim.hazards.places import Places
from bittrue.sim.microcode.microops import Op
from bittrue.sim.microcode.program import Image, Program


class Analysis:
    def __init__(self, program: Program, image: Image) -> None:
        self._program, self._image = program, image
        self.has_stack = program.memory.local.size > 0

    @cached_property
    def lane_masks(self) -> set[int]:
        """The rows that say which lanes run, where the ISA keeps that itself."""
        masks = self._program.model.lane_masks
        return {row for row, name in self._program.register_names().items() if name in masks}

    @cached_property
    def flow(self) -> Flow:
        return Flow(self._image)

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.flow)

    @cached_property
    def places(self) -> Places:
        space = self._program.memory
        buffers = (number for number, area in enumerate(space.areas) if area.data is None)
        return Places(self.flow, self.branches.inlined(), [*map(space.address, buffers)])

    @cached_property
    def uses(self) -> Dependence:
        """Those of every load."""
        return Dependence(self.flow, self.places, self.flow.steps_with(Op.LOAD), self.lane_masks)

    def controlled_by(self, load: int, uses: Dependence) -> set[int]:
        """The steps that run, or do not, depending on a load's value."""
        deciding = (step for step, bits in uses.steers.items() if bits & uses.bits[load])
        return {each for step in deciding for each in self.branches.controlled_by(step)}
