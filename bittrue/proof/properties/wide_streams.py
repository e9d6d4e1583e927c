"""Monitors for wide AXI4-Stream ports, and for uploads on a stream."""

from collections.abc import Mapping
from typing import Any

from bittrue.proof.engines.monitor import Ghosts, Monitor, Step
from bittrue.proof.logic.circuit import Circuit, Frame, SymbolicFrame
from bittrue.proof.logic.integers import Int, choose, every


def _lane(data: Int, n: int) -> Int:
    return (data >> 8 * n).wrapped(8)


class Unpacker(Monitor):
    """The monitor of bt_axis_unpacker. Its ghosts hold a beat, and count the lanes sent."""

    scope = "each kept byte comes out once and in order, with TLAST, under any TKEEP and stalls"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._lanes = lanes = circuit.widths["keep_i"]
        self.registers = {"data": 8 * lanes, "keep": lanes, "done": lanes.bit_length(), "last": 1}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        keep, done, last = ghosts["keep"], ghosts["done"], ghosts["last"]
        byte = after = Int.of(0)
        for n in reversed(range(self._lanes)):
            is_due = (keep >> n).wrapped(1) & (done <= n)
            byte, after = (
                choose(is_due, _lane(ghosts["data"], n), byte),
                choose(is_due, n + 1, after),
            )
        has_byte, offers = after > 0, ports["valid_o"]
        is_final = has_byte.negated | (keep >> after == 0)
        leaves, arrives = offers & ports["ready_i"], ports["valid_i"] & ports["ready_o"]
        is_free = offers.negated | (leaves & is_final)
        claims = {
            "lost a byte, or made one up": offers == has_byte | last,
            "sent the wrong byte": offers.implies(ports["byte_o"] == byte),
            "marked the wrong byte as the last": offers.implies(ports["last_o"] == last & is_final),
            "marked the wrong byte as a filler": ports["filler_o"] == offers & has_byte.negated,
            "had TREADY wrong": ports["ready_o"] == is_free,
        }
        changed = {
            "data": choose(arrives, ports["data_i"], ghosts["data"]),
            "keep": choose(arrives, ports["keep_i"], choose(is_free, 0, keep)),
            "last": choose(arrives, ports["last_i"], last & is_free.negated),
            "done": choose(is_free, 0, choose(leaves, after, done)),
        }
        return Step(changed, claims, {"a beat straight after another": leaves & arrives})

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        keep, done = ghosts["keep"], ghosts["done"]
        return [
            inside["keep_q"] == (keep >> done) << done,
            inside["last_q"] == ghosts["last"],
            (keep > 0).implies(inside["data_q"] == ghosts["data"]),
        ]


class Packer(Monitor):
    """The monitor of bt_axis_packer. Its ghosts hold the bytes of the next beat."""

    scope = "bytes fill each beat in order, with TKEEP and TLAST, under any stalls"

    def __init__(self, circuit: Circuit) -> None:
        super().__init__(circuit)
        self._lanes = lanes = len(circuit.module.outputs["keep_o"])
        self.registers = {"data": 8 * lanes, "count": lanes.bit_length(), "last": 1}

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        count, last, offers = ghosts["count"], ghosts["last"], ports["valid_o"]
        leaves, arrives = offers & ports["ready_i"], ports["valid_i"] & ports["ready_o"]
        held, data = choose(leaves, 0, count), choose(leaves, 0, ghosts["data"])
        claims = {
            "lost a beat, or sent one early": offers == last | (count == self._lanes),
            "sent the wrong bytes": offers.implies(ports["data_o"] == ghosts["data"]),
            "had TKEEP wrong": offers.implies(ports["keep_o"] == (1 << count) - 1),
            "had TLAST wrong": offers.implies(ports["last_o"] == last),
            "was ready at the wrong time": ports["ready_o"] == offers.negated | leaves,
        }
        changed = {
            "data": choose(arrives, data | ports["byte_i"] << (held << 3), data),
            "count": held + arrives,
            "last": choose(arrives, ports["last_i"], last & leaves.negated),
        }
        return Step(changed, claims, {"a byte that arrives as a beat leaves": leaves & arrives})

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        count, data = ghosts["count"], ghosts["data"]
        lanes = (
            choose(count > n, _lane(inside["data_o"], n), 0) == _lane(data, n)
            for n in range(self._lanes)
        )
        return [
            every(count <= self._lanes, inside["keep_o"] == (1 << count) - 1, *lanes),
            inside["last_o"] == ghosts["last"],
            ghosts["last"].implies(inside["data_o"] == data),
        ]


class UploadArbiter(Monitor):
    """The monitor of bt_upload_arbiter."""

    registers: Mapping[str, int] = dict.fromkeys(("running", "whole", "spoiled", "error"), 1)
    scope = "no byte is uploaded while a sample runs, and none starts on part of an upload"

    def resetting(self) -> list[Mapping[str, Any]]:
        """Put an upload, whole or not, between two resets, so a replay can start either way."""
        upload = {"rst_i": 0, "valid_i": 1, "last_i": 1}
        return [{"rst_i": 1}, upload, upload, {"rst_i": 1}]

    def step(self, ports: Frame, ghosts: Ghosts) -> Step:
        starts, ready, offered = ports["start_o"], ports["ready_o"], ports["valid_i"]
        writes, ends = offered & ready, ports["last_i"]
        is_whole = ends & ports["whole_i"]
        may_start = ports["start_i"] & (offered | ready).negated
        claims = {
            "took an upload while a sample ran": ready.implies(ghosts["running"].negated),
            "started a sample on part of an upload": starts.implies(ghosts["spoiled"].negated),
            "started a sample ahead of an upload, or unasked": starts.implies(may_start),
            "held a sample after a whole upload": (may_start & ghosts["whole"]).implies(starts),
            "had its error flag wrong": ports["error_o"] == ghosts["error"],
        }
        changed = {
            "running": starts | (ghosts["running"] & ports["done_i"].negated),
            "whole": choose(writes, is_whole, ghosts["whole"]),
            "spoiled": choose(writes, is_whole.negated, ghosts["spoiled"]),
            "error": ghosts["error"] | (writes & ends & is_whole.negated),
        }
        return Step(changed, claims, {"a start after an upload": starts & ghosts["whole"]})

    def invariants(self, inside: SymbolicFrame, ghosts: Ghosts) -> list[Int]:
        return [
            inside["running_q"] == ghosts["running"],
            ghosts["whole"].implies(inside["loaded_q"]),
            ghosts["spoiled"].implies(inside["loaded_q"].negated),
        ]


# Each property's name, and the module that it is about, for the designs that have one.
MONITORS: dict[str, tuple[str, type[Monitor]]] = {
    "stream unpacker": ("bt_axis_unpacker", Unpacker),
    "stream packer": ("bt_axis_packer", Packer),
    "upload arbiter": ("bt_upload_arbiter", UploadArbiter),
}
