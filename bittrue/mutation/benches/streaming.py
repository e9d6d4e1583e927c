"""Benches of the AXI4-Stream adapters, under random stalls and resets."""

from collections import deque

from bittrue.mutation.benches.bench import Bench, LiveBench
from bittrue.mutation.benches.script import Script, Session, packed, require

_CYCLES = 1500


def _shake(s: Session, turn: int, **inputs: int) -> None:
    """Run a cycle with random handshakes. Now and then it is a reset."""
    s.cycle(rst_i=turn % 100 == 0, valid_i=s.chance(0.7), ready_i=s.chance(0.6), **inputs)


def _register(s: Session) -> None:
    held = deque[int]()
    for turn in range(_CYCLES):
        _shake(s, turn, data_i=s.bits(9))
        if s["rst_i"]:
            held.clear()
            continue
        require("handshakes", [s["valid_o"], s["ready_o"]], [len(held) > 0, len(held) < 2])
        if s["valid_o"] and s["ready_i"]:
            require("data_o", [s["data_o"]], [held.popleft()])
        held += [s["data_i"]] * (s["valid_i"] & s["ready_o"])


def _packer(s: Session) -> None:
    beat, last = list[int](), 0
    for turn in range(_CYCLES):
        _shake(s, turn, byte_i=s.bits(8), last_i=s.chance(0.2))
        full = last or len(beat) == s.parameters["Bytes"]
        require("valid_o", [s["valid_o"]], [full and not s["rst_i"]])
        if s["rst_i"]:
            beat, last = [], 0
            continue
        require("ready_o", [s["ready_o"]], [not full or s["ready_i"]])
        if full and s["ready_i"]:
            wanted = [packed(beat), 2 ** len(beat) - 1, last]
            require("a beat", [s["data_o"], s["keep_o"], s["last_o"]], wanted)
            beat, last = [], 0
        if s["valid_i"] and s["ready_o"]:
            beat, last = [*beat, s["byte_i"]], s["last_i"]


def _unpacker(s: Session) -> None:
    size, held = s.parameters["Bytes"], deque[list[int]]()  # byte_o, last_o and filler_o
    for turn in range(_CYCLES):
        data, keep, last = s.random.randbytes(size), s.bits(size), s.bits(1)
        _shake(s, turn, data_i=packed(data), keep_i=keep, last_i=last)
        require("ready_o", [s["ready_o"]], [len(held) <= s["ready_i"] and not s["rst_i"]])
        if s["rst_i"]:
            held.clear()
            continue
        require("valid_o", [s["valid_o"]], [bool(held)])
        if held and s["ready_i"]:
            require("a byte", [s["byte_o"], s["last_o"], s["filler_o"]], held.popleft())
        if s["valid_i"] and s["ready_o"]:
            held += ([byte, 0, 0] for n, byte in enumerate(data) if keep >> n & 1)
            if last and keep:
                held[-1][1] = 1
            elif last:
                held.append([0, 1, 1])


def _upload_arbiter(s: Script) -> None:
    def sample(loaded: int) -> None:
        s.expect(start_o=loaded, ready_o=0)
        s.pulse(start_i=1)
        for left in reversed(range(3 * loaded)):  # an upload waits for it
            s.expect(1, ready_o=0)
            s.pulse(valid_i=1, done_i=not left)

    s.pulse(rst_i=1)
    sample(loaded=0)
    broken = False
    for _ in range(100):
        whole, resets = s.bits(1), s.chance(0.2)
        for place in range(4):  # the first byte waits for a cycle
            s.expect(start_o=0, ready_o=place > 0, error_o=broken)
            ends = place == 3
            s.pulse(valid_i=1, start_i=1, last_i=ends, whole_i=whole if ends else s.bits(1))
            if not ends:
                s.expect(start_o=0, ready_o=1)
                s.pulse(start_i=1, last_i=s.bits(1))
        broken = (broken or not whole) and not resets
        s.pulse(rst_i=resets)
        sample(loaded=whole)


BENCHES = [
    LiveBench("bt_axis_register", _register),
    LiveBench("bt_axis_packer", _packer, {"Bytes": 4}),
    LiveBench("bt_axis_unpacker", _unpacker, {"Bytes": 4}),
    Bench("bt_upload_arbiter", _upload_arbiter),
]
