"""Runs a launch whose blocks form clusters, and so reach each other's shared memory."""

import math
from collections.abc import Callable

from bittrue.sim.machine.peer_exits import check_exit
from bittrue.sim.machine.processor import Processor
from bittrue.sim.machine.residents import Residents
from bittrue.sim.microcode.layout import FIRST_PEER, SHARED_REGION, Region, State, Stop

_HISTORY = [Region.LOW, Region.END, Region.GRAIN]
_PEER_FIELDS = slice(Region.HOST, None)


class Clusters(Residents):
    """Blocks start a cluster at a time. Before each turn, the block's peers are mapped in."""

    def __init__(self, first: Processor, run: Callable[[Processor], Stop]) -> None:
        super().__init__(first, self._run_blocks)
        self._run_block, program = run, first.plan.program
        self._grid, self._shape = program.launch.grid, program.cluster
        self._size, self._changes, self._idle = math.prod(self._shape), -1, False
        self._running: dict[tuple[int, int], Processor] = {}  # by cluster and rank
        self._places: dict[Processor, tuple[int, int]] = {}

    def _admits(self) -> bool:
        """Blocks that only wait for their own cluster need no more company."""
        return self.present[State.NEXT_BLOCK] % self._size != 0 or self._idle

    def _round(self) -> Stop:
        changes = self.present[State.CHANGES]
        self._idle, self._changes = changes == self._changes, changes
        return super()._round()

    def _block(self, cluster: int, rank: int) -> int:
        block, stride = 0, 1
        for blocks, size in zip(self._grid, self._shape, strict=True):
            (cluster, outer), (rank, inner) = divmod(cluster, blocks // size), divmod(rank, size)
            block, stride = block + (outer * size + inner) * stride, stride * blocks
        return block

    def _start(self, processor: Processor) -> None:
        started = processor[State.NEXT_BLOCK]
        cluster, turn = divmod(started, self._size)
        place = self._places[processor] = cluster, (turn + processor[State.SEED]) % self._size
        self._running[place] = processor
        processor.forget_shared_history()
        processor.give({State.CHOSEN_BLOCK: self._block(*place) + 1, State.END_BLOCK: started + 1})

    def _run_blocks(self, processor: Processor) -> Stop:
        while True:
            if processor not in self._places:
                if not self.unstarted:
                    return Stop.DONE
                self._start(processor)
            if (stop := self._run_with_peers(processor)) is not Stop.DONE:
                return stop
            check_exit(processor)
            del self._running[self._places.pop(processor)]

    def _run_with_peers(self, processor: Processor) -> Stop:
        (cluster, _), regions = self._places[processor], processor.regions
        regions[FIRST_PEER : FIRST_PEER + self._size, [Region.READABLE, Region.WRITABLE]] = 0
        peers = {
            FIRST_PEER + rank: peer.regions[SHARED_REGION]
            for rank in range(self._size)
            if (peer := self._running.get((cluster, rank))) and peer is not processor
        }
        for number, shared in peers.items():
            regions[number, _PEER_FIELDS] = shared[_PEER_FIELDS]
        stop = self._run_block(processor)
        for number, shared in peers.items():
            shared[_HISTORY] = regions[number, _HISTORY]
        return stop
