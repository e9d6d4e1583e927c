"""Decodes an RDNA listing into a program: the kernel, then the functions that it can call."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.rdna.parse import parse
from bittrue.isa.rdna.syntax import Instruction, Listing
from bittrue.isa.targets import Feature, architectures
from bittrue.sim.hazards.watches import Watches
from bittrue.sim.microcode.model import Lost
from bittrue.sim.microcode.operands import Operand
from bittrue.sim.microcode.program import Definition, Program
from bittrue.sim.microcode.values import U32, report
from bittrue.sim.rdna import hostcall, ordering, sdwa
from bittrue.sim.rdna.abi import start_wave
from bittrue.sim.rdna.alu import bind
from bittrue.sim.rdna.control import MODE_SETTERS
from bittrue.sim.rdna.dual import DUAL, bind_pair
from bittrue.sim.rdna.hazards import find_hazards, is_masked
from bittrue.sim.rdna.linker import Linker
from bittrue.sim.rdna.names import instructions, mnemonics
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.table import ALU, SPECIAL, WHOLE_WAVE, Entry, UnsupportedError
from bittrue.sim.rdna.timing import TIMING, WAIT
from bittrue.sim.rdna.wave64 import WIDE, bind_by_rows, emit_halves
from bittrue.sim.semantics.sync import order_lanes

__all__ = ["decode", "instructions"]

_ENCODING = re.compile(r"(v_\w+?)(?:_e32|_e64)?(?:_(sdwa|dpp))?")
_WRITES_EXEC = re.compile(r"v_cmpx|s_\w+(save|wr)exec|\w+ ([^,]*, ?)?exec", re.IGNORECASE)
_OTHER_MODE = "runs in another float mode than the lines above it set, which is unsupported"
_CHECK_MODE = Definition(lambda mode, assumed: report(mode != assumed, _OTHER_MODE), (U32, U32))
# It moves the clock on, so that the two halves of a store are told from those of an earlier one.
_NEXT_STORE = Definition(lambda: order_lanes(stores=False))


def decode(text: str, launch: Launch) -> Program:
    listing = parse(text)
    if (target := architectures("rdna").get(listing.arch)) is None:
        known = ", ".join(architectures("rdna"))
        raise InputError(f"the listing is for {listing.arch}, which is not one of {known}")
    program = Program(launch, model=ordering.MODEL, whole_waves=True)
    program.check_kernel(listing.kernels)
    kernel, linker = listing.kernels[launch.kernel], Linker(program, listing, launch.kernel)
    program.wave_size = kernel.wave_size
    operands = Operands(program, target, kernel, linker)
    if any(each.kind == "hidden_hostcall_buffer" for each in kernel.arguments) and any(
        hostcall.interrupts(listing.instructions[n]) for body in linker.functions for n in body
    ):
        hostcall.start(program)
    start_wave(operands, kernel)
    hazards = find_hazards(listing, launch)
    watches = [Watches(program, hazards, half) for half in operands.halves()]
    decoder = _Decoder(operands, listing, watches)
    for body in linker.functions:
        if body is not linker.functions[0]:
            program.report("runs past the last instruction")
        decoder.emit_function(body)
    linker.finish()
    for window, check in (
        (program.memory.shared, Lost.SHARED_BOUNDS),
        (program.memory.local, Lost.LOCAL_BOUNDS),
    ):
        if window.size:
            program.lost.add(check)
    return program


@lru_cache(maxsize=4096)
def _look_up(mnemonic: str, generation: str, has_sdwa: bool) -> tuple[str, str]:
    """Its name in the tables, which is empty if there is none, and "sdwa", "dpp" or nothing."""
    match = _ENCODING.fullmatch(mnemonic)
    stem, encoding = match.groups("") if match else (mnemonic, "")
    name = mnemonics(generation).get(stem, "")
    if encoding and not (
        name in ALU and (encoding == "dpp" or (has_sdwa and sdwa.applies(ALU[name])))
    ):
        return "", ""
    return name, encoding


class _Decoder:
    def __init__(self, operands: Operands, listing: Listing, watches: list[Watches]) -> None:
        """Each half of the wave has its own watches."""
        self._watches, self._target = watches, operands.target
        self._operands, self._program, self._listing = operands, operands.program, listing
        self._dialect = self._target.generation.name, self._target.has(Feature.SDWA)
        self._entries = ALU | WIDE if operands.wave64 else ALU
        self._labels = defaultdict(list)
        for label, index in listing.labels.items():
            self._labels[index].append(label)
        self._initial_mode = operands.mode
        # Floats are decoded for the mode that the lines above them set, and a jump can defeat that.
        self._mode_varies = any(each.mnemonic in MODE_SETTERS for each in listing.instructions)

    def _reachable(self, body: range) -> Iterator[tuple[int, Instruction]]:
        reachable = True
        for index in body:
            instruction = self._listing.instructions[index]
            if reachable := reachable or index in self._labels:
                yield index, instruction
            if instruction.mnemonic == "s_trap":  # what follows talks to the trap handler
                reachable = False

    def _unknown(self) -> InputError:
        """Names every unknown instruction that the kernel has, and not only the present one."""
        unknown: dict[str, Instruction] = {}
        for body in self._operands.linker.functions:
            for _, first in self._reachable(body):
                for each in (first, first.partner) if first.partner else (first,):
                    name, _ = _look_up(each.mnemonic, *self._dialect)
                    if not name or (name in DUAL) != bool(first.partner):
                        unknown.setdefault(each.mnemonic, first)
        (name, _), *others = unknown.items()
        rest = ", ".join(f"{name} (line {each.line})" for name, each in others)
        return self._program.error(
            f"unknown instruction {name} for {self._target.name}"
            + (f"; also unknown: {rest}" if rest else "")
        )

    def emit_function(self, body: range) -> None:
        self._operands.mode, linker = self._initial_mode, self._operands.linker
        for index, instruction in self._reachable(body):
            for label in self._labels.get(index, ()):
                linker.place(label)
            try:
                self._emit(index, instruction)
            except UnsupportedError as error:
                raise self._program.error(str(error)) from None
            linker.pass_over(instruction)

    def _emit(self, index: int, instruction: Instruction) -> None:
        operands, program = self._operands, self._program
        program.at(instruction.line, instruction.text)
        for half in operands.halves() if index in self._watches[0].watched else ():
            self._watches[half].emit(index, operands.enabled if is_masked(instruction) else None)
        name, encoding = _look_up(instruction.mnemonic, *self._dialect)
        partner = instruction.partner
        other = _look_up(partner.mnemonic, *self._dialect)[0] if partner else ""
        if not (name in DUAL and other in DUAL if partner else name and name not in DUAL):
            raise self._unknown()
        if name == "v_rcp_iflag_f32":  # the first step of a division
            program.lost.add(Lost.DIVISION)
        if partner:
            if "_f32" in instruction.text:
                self._check_mode(operands.enabled)
            program.emit(*bind_pair(operands, (name, instruction), (other, partner)))
        elif operands.wave64 and (step := bind_by_rows(operands, name, instruction)):
            program.emit(*step)
        elif entry := self._entries.get(name):
            self._compute(entry, instruction, encoding)
        elif name in SPECIAL:
            self._emit_special(name, instruction)
        else:
            TIMING[name](operands, instruction)
            if fence := ordering.fence(name, instruction, self._target):
                program.emit(fence)
            elif index + 1 in self._labels:  # elsewhere it is counted with the next step
                program.emit(WAIT)
        if _WRITES_EXEC.match(instruction.text):
            operands.follow_exec()

    def _compute(self, entry: Entry, instruction: Instruction, encoding: str) -> None:
        operands, steps = self._operands, []
        for _ in operands.halves() if entry.masked else (0,):
            if "mode" in entry.modifiers:
                self._check_mode(operands.enabled if entry.masked else None)
            steps.append(bind(operands, entry, instruction, encoding))
        if len(steps) == 1:
            self._program.emit(*steps[0])
        else:
            emit_halves(operands, steps)

    def _emit_special(self, name: str, instruction: Instruction) -> None:
        operands, program = self._operands, self._program
        if operands.wave64 and "_store_" in name:
            program.emit(_NEXT_STORE)
        first = program.step
        for _ in (0,) if name.startswith("s_") or name in WHOLE_WAVE else operands.halves():
            if name.endswith(("_f32", "_f64")):  # an atomic
                self._check_mode(operands.enabled)
            SPECIAL[name](operands, instruction)
        ordering.mark(program, first, name, instruction)

    def _check_mode(self, guard: Operand | None) -> None:
        if self._mode_varies:
            program = self._program
            modes = [program.state("mode"), program.constant(self._operands.mode.bits)]
            program.emit(_CHECK_MODE, (), modes, guard)
