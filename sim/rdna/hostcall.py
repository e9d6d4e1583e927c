"""The host's side of ROCm's hostcalls, through which a kernel's printf and assert speak.

A wave takes a packet from a stack of free ones, fills in eight words for each lane, pushes it on a
stack of ready ones and raises an interrupt. The layout is that of ROCm's device library, ockl.
"""

import struct
from collections.abc import Sequence

from bittrue.isa.rdna.syntax import Instruction
from bittrue.sim.microcode.host_calls import Thread, UnservedError
from bittrue.sim.microcode.operands import LANE_ID
from bittrue.sim.microcode.program import Program
from bittrue.sim.microcode.values import Value
from bittrue.sim.semantics.device_library import emit_host_call
from bittrue.sim.semantics.printf import format_message

_PACKETS = 64  # a power of two, and more than a block has waves
_LANES, _SLOT_BYTES = 64, 64
_BUFFER = struct.Struct("<6Q")  # headers, payloads, doorbell, free stack, ready stack, index mask
_READY_AT = 32
_HEADER = struct.Struct("<2Q2I")  # next, active lanes, service, control
_CONTROL_AT = 20
_SIGNAL = struct.Struct("<3QI36x")  # kind, value, mailbox, event
_PRINTF = 2  # the service
_BEGIN, _END, _LENGTH_SHIFT, _ID_SHIFT = 1, 2, 5, 8  # in a message's descriptor


def interrupts(instruction: Instruction) -> bool:
    return instruction.modifiers == {"sendmsg": "MSG_INTERRUPT"}


def start(program: Program) -> None:
    """Maps the buffer, with every packet free."""
    memory, headers = program.memory, bytearray(_HEADER.size * _PACKETS)
    for index in range(1, _PACKETS):  # index 0 ends a stack, so that packet is not used
        _HEADER.pack_into(headers, index * _HEADER.size, index - 1, 0, 0, 0)
    mailbox = memory.add_data("the hostcall mailbox", bytes(8), writable=True)
    parts = {
        "headers": bytes(headers),
        "payloads": bytes(_PACKETS * _LANES * _SLOT_BYTES),
        "doorbell": _SIGNAL.pack(1, 0, mailbox, 1),
    }
    places = [
        memory.add_data(f"the hostcall {n}", data, writable=True) for n, data in parts.items()
    ]
    data = _BUFFER.pack(*places, _PACKETS - 1, 0, _PACKETS - 1)
    program.hostcall_buffer = memory.add_data("the hostcall buffer", data, writable=True)


def interrupt(program: Program) -> None:
    if not program.hostcall_buffer:
        raise program.error("the kernel interrupts the host, but has no hidden_hostcall_buffer")
    buffer = program.constant(program.hostcall_buffer)
    emit_host_call(_serve, False, program, [buffer], LANE_ID.map(_is_first))


def _is_first(lane: Value) -> Value:
    return lane == 0


def _serve(thread: Thread, given: Sequence[int]) -> tuple[bytes, int]:
    headers, payloads, _, _, ready, _ = _BUFFER.unpack(thread.read(given[0], _BUFFER.size))
    thread.write(given[0] + _READY_AT, bytes(8))
    printed = bytearray()
    for _ in range(_PACKETS):
        if not (index := ready % _PACKETS):
            break
        header = headers + index * _HEADER.size
        ready, lanes, service, _ = _HEADER.unpack(thread.read(header, _HEADER.size))
        if service != _PRINTF:
            raise UnservedError(
                f"asks the host for service {service}, and only printf is supported"
            )
        for lane in range(_LANES):
            if lanes >> lane & 1:
                printed += _receive(thread, payloads + (index * _LANES + lane) * _SLOT_BYTES)
        thread.write(header + _CONTROL_AT, bytes(4))
    return bytes(printed), 0


def _receive(thread: Thread, slot: int) -> bytes:
    """Adds one lane's words to its message, and returns the text if that completes it."""
    state, data = thread.state, thread.read(slot, _SLOT_BYTES)
    descriptor = int.from_bytes(data[:8], "little")
    if descriptor & _BEGIN:
        state.started += 1
        descriptor = descriptor % (1 << _ID_SHIFT) - _BEGIN | state.started << _ID_SHIFT
    message = state.messages.setdefault(descriptor >> _ID_SHIFT, bytearray())
    message += data[8:][: 8 * (descriptor >> _LENGTH_SHIFT & 7)]
    if not descriptor & _END:
        thread.write(slot, struct.pack("<Q", descriptor))
        return b""
    del state.messages[descriptor >> _ID_SHIFT]
    text = format_message(bytes(message[8:]))
    thread.write(slot, struct.pack("<Q", len(text)))
    if message[:1] and message[0] & 1:  # for stderr, where only a failed assert writes
        state.complaint = state.complaint or text.decode(errors="replace").strip()
        return b""
    return text
