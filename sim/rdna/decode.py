"""Decodes an RDNA listing into a program: operands, modifiers, exec and dual issue."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.rdna.parse import parse
from bittrue.isa.rdna.syntax import Instruction, Listing, Name
from bittrue.sim.operands import Operand
from bittrue.sim.program import Definition, Program
from bittrue.sim.rdna import floats, scalar, sdwa, vector  # noqa: F401 (the tables fill ALU)
from bittrue.sim.rdna.abi import start_wave
from bittrue.sim.rdna.hazards import find_hazards, is_masked
from bittrue.sim.rdna.memory import MEMORY
from bittrue.sim.rdna.names import ARCHS, DUAL_ISSUE, table_name
from bittrue.sim.rdna.operands import Operands, Part
from bittrue.sim.rdna.table import ALU, IMPLIED, Entry, Role, definition
from bittrue.sim.rdna.timing import TIMING, WAIT
from bittrue.sim.values import Value
from bittrue.sim.watches import Watches

_MAX_VGPRS = 256
_ENCODINGS = ("e32", "e64", "sdwa")
_FLOAT_MODES = {"float_round_mode_32": 0, "float_denorm_mode_32": 3}


def decode(text: str, launch: Launch) -> Program:
    listing = parse(text)
    if listing.arch not in ARCHS:
        raise InputError(f"the listing is for {listing.arch}, not for {' or '.join(ARCHS)}")
    program = Program(launch, whole_waves=True)
    program.check_kernel(listing.kernels)
    kernel = listing.kernels[launch.kernel]
    vgprs = min(kernel.descriptor.get("next_free_vgpr", 0), _MAX_VGPRS)
    operands = Operands(program, listing.arch, vgprs)
    start_wave(operands, kernel)

    labels = defaultdict(list)
    for label, index in listing.labels.items():
        labels[index].append(label)
    decoder = _Decoder(operands, kernel.descriptor)
    watches = Watches(program, find_hazards(listing, kernel.entry, launch))
    for index in range(kernel.entry, _end_of_kernel(listing, kernel.entry)):
        for label in labels[index]:
            program.place(label)
        instruction = listing.instructions[index]
        program.at(instruction.line, instruction.text)
        if index in watches.watched:
            watches.emit(index, operands.enabled if is_masked(instruction) else None)
        decoder.emit(instruction)
    return program


def _end_of_kernel(listing: Listing, entry: int) -> int:
    later = (kernel.entry for kernel in listing.kernels.values() if kernel.entry > entry)
    return min(later, default=len(listing.instructions))


class _Step(NamedTuple):
    definition: Definition
    dst: list[Operand]
    src: list[Operand]


@cache
def _together(x: Definition, y: Definition) -> Definition:
    """Both halves of a dual-issue pair read their sources before either writes."""
    split = len(x.src)

    def function(*sources: Value) -> Any:
        return x.function(*sources[:split]), y.function(*sources[split:])

    return Definition(function, x.src + y.src, x.dst + y.dst)


class _Decoder:
    def __init__(self, operands: Operands, descriptor: Mapping[str, int]) -> None:
        self._operands, self._program = operands, operands.program
        self._descriptor = descriptor
        self._implied = {Role.SCC: operands.scc, Role.VCC: operands.vcc, Role.EXEC: operands.exec}

    def emit(self, instruction: Instruction) -> None:
        operands, program = self._operands, self._program
        if instruction.partner:
            x, y = self._dual_half(instruction), self._dual_half(instruction.partner)
            both = _together(x.definition, y.definition)
            program.emit(both, x.dst + y.dst, x.src + y.src, operands.enabled)
            return
        stem, _, encoding = instruction.mnemonic.rpartition("_")
        if encoding not in _ENCODINGS or not stem.startswith("v_"):
            stem = instruction.mnemonic
        name = table_name(stem, operands.arch) or ""
        selects = encoding == "sdwa"
        if name in MEMORY:
            MEMORY[name](operands, instruction)
        elif name in TIMING:
            TIMING[name](operands, instruction)
            program.emit(WAIT)
        elif name in ALU and (not selects or sdwa.applies(ALU[name], operands.arch)):
            guard = operands.enabled if ALU[name].masked else None
            program.emit(*self._step(name, instruction, selects), guard)
        else:
            raise self._unknown(instruction)

    def _unknown(self, instruction: Instruction) -> InputError:
        return self._program.error(
            f"unknown instruction {instruction.mnemonic} for {self._operands.arch}"
        )

    def _dual_half(self, half: Instruction) -> _Step:
        name = half.mnemonic.removeprefix("v_dual_")
        if name == half.mnemonic or name not in DUAL_ISSUE or self._operands.arch != "gfx1100":
            raise self._unknown(half)
        if name == "cndmask_b32":
            half = replace(half, operands=(*half.operands, Name("vcc_lo")))
        return self._step(f"v_{name}", half, selects=False)

    def _step(self, name: str, instruction: Instruction, selects: bool) -> _Step:
        operands, entry = self._operands, ALU[name]
        if "_f32" in name:
            self._check_float_mode()
        count = sum(each.role not in IMPLIED for each in entry.dst + entry.src)
        accepted = (*entry.modifiers, *sdwa.MODIFIERS) if selects else entry.modifiers
        written = iter(operands.expect(instruction, count, accepted))
        dst = [
            self._implied.get(each.role) or operands.destination(next(written), each)
            for each in entry.dst
        ]
        parts: list[Part | None] = [None] * len(entry.src)
        if selects:
            parts = sdwa.source_fields(self._program, entry, instruction)
            if entry.dst[0].role is Role.VECTOR:
                dst[0] = dst[0].seen_as(sdwa.destination_field(self._program, instruction))
        src = [
            dst[0]
            if each.role is Role.OLD
            else self._implied.get(each.role) or operands.source(next(written), each, part)
            for each, part in zip(entry.src, parts, strict=True)
        ]
        return _Step(definition(entry, **self._options(entry, instruction)), dst, src)

    def _options(self, entry: Entry, instruction: Instruction) -> dict[str, object]:
        options: dict[str, object] = {}
        for name, default in entry.modifiers.items():
            if name in instruction.modifiers:
                match default, instruction.modifiers[name]:
                    case False, None:
                        options[name] = True
                    case tuple(), (0 | 1, 0 | 1) | (0 | 1, 0 | 1, 0) as flags:
                        options[name] = flags
                    case _:
                        raise self._program.error(f"this value of {name} is not supported")
        return options

    def _check_float_mode(self) -> None:
        for name, value in _FLOAT_MODES.items():
            if self._descriptor.get(name, 0) != value:
                raise self._program.error(f"floats are supported only with .amdhsa_{name} {value}")
