"""Decodes an RDNA listing into a program: the kernel, then the functions that it can call."""

import re
from collections import defaultdict
from functools import lru_cache

from bittrue.errors import InputError
from bittrue.isa.launch import Launch
from bittrue.isa.rdna.parse import parse
from bittrue.isa.rdna.syntax import Instruction, Listing
from bittrue.sim.hazards.watches import Watches
from bittrue.sim.microcode.model import Lost
from bittrue.sim.microcode.program import Definition, Program
from bittrue.sim.microcode.values import U32, report
from bittrue.sim.rdna import ordering, sdwa
from bittrue.sim.rdna.abi import start_wave
from bittrue.sim.rdna.alu import Step, bind, bind_pair
from bittrue.sim.rdna.control import MODE_SETTERS
from bittrue.sim.rdna.hazards import find_hazards, is_masked
from bittrue.sim.rdna.linker import Linker
from bittrue.sim.rdna.names import ARCHS, DUAL_ISSUE, mnemonics
from bittrue.sim.rdna.operands import Operands
from bittrue.sim.rdna.table import ALU, SPECIAL, UnsupportedError
from bittrue.sim.rdna.timing import TIMING, WAIT

_ENCODING = re.compile(r"(v_\w+?)(?:_e32|_e64)?(?:_(sdwa|dpp))?")
_WRITES_EXEC = re.compile(r"v_cmpx|s_\w+(save|wr)exec|\w+ ([^,]*, ?)?exec", re.IGNORECASE)
_OTHER_MODE = "runs in another float mode than the lines above it set, which is unsupported"
_CHECK_MODE = Definition(lambda mode, assumed: report(mode != assumed, _OTHER_MODE), (U32, U32))


def instructions() -> list[str]:
    """Every mnemonic, without its encoding's suffix, and marked if one architecture lacks it."""
    known = {arch: set(mnemonics(arch)) for arch in ARCHS}
    known["gfx1100"] |= {f"v_dual_{name}" for name in DUAL_ISSUE}
    shared = set.intersection(*known.values())
    return sorted(
        [*shared, *(f"{name} ({arch})" for arch in ARCHS for name in known[arch] - shared)]
    )


def decode(text: str, launch: Launch) -> Program:
    listing = parse(text)
    if listing.arch not in ARCHS:
        raise InputError(f"the listing is for {listing.arch}, not for {' or '.join(ARCHS)}")
    program = Program(launch, model=ordering.MODEL, whole_waves=True)
    program.check_kernel(listing.kernels)
    kernel, linker = listing.kernels[launch.kernel], Linker(program, listing, launch.kernel)
    operands = Operands(program, listing.arch, kernel, linker)
    start_wave(operands, kernel)
    watches = Watches(program, find_hazards(listing, kernel.entry, launch))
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
def _look_up(mnemonic: str, arch: str) -> tuple[str, str]:
    """Its name in the tables, which is empty if there is none, and "sdwa", "dpp" or nothing."""
    match = _ENCODING.fullmatch(mnemonic)
    stem, encoding = match.groups("") if match else (mnemonic, "")
    name = mnemonics(arch).get(stem, "")
    if encoding and not (name in ALU and (encoding == "dpp" or sdwa.applies(ALU[name], arch))):
        return "", ""
    return name, encoding


class _Decoder:
    def __init__(self, operands: Operands, listing: Listing, watches: Watches) -> None:
        self._watches = watches
        self._operands, self._program, self._listing = operands, operands.program, listing
        self._labels = defaultdict(list)
        for label, index in listing.labels.items():
            self._labels[index].append(label)
        self._initial_mode = operands.mode
        # Floats are decoded for the mode that the lines above them set, and a jump can defeat that.
        self._mode_varies = any(each.mnemonic in MODE_SETTERS for each in listing.instructions)

    def emit_function(self, body: range) -> None:
        self._operands.mode, reachable = self._initial_mode, True
        for index in body:
            for label in self._labels.get(index, ()):
                self._operands.linker.place(label)
                reachable = True
            instruction = self._listing.instructions[index]
            if reachable:
                try:
                    self._emit(index, instruction)
                except UnsupportedError as error:
                    raise self._program.error(str(error)) from None
            if instruction.mnemonic == "s_trap":  # what follows talks to the trap handler
                reachable = False

    def _emit(self, index: int, instruction: Instruction) -> None:
        operands, program = self._operands, self._program
        program.at(instruction.line, instruction.text)
        if index in self._watches.watched:
            self._watches.emit(index, operands.enabled if is_masked(instruction) else None)
        name, encoding = _look_up(instruction.mnemonic, operands.arch)
        if name == "v_rcp_iflag_f32":  # the first step of a division
            program.lost.add(Lost.DIVISION)
        if instruction.partner:
            halves = (instruction, instruction.partner)
            for half in halves:
                stem = half.mnemonic.removeprefix("v_dual_")
                if stem == half.mnemonic or stem not in DUAL_ISSUE or operands.arch != "gfx1100":
                    raise self._unknown(half)
            self._compute(bind_pair(operands, *halves), "_f32" in instruction.text)
        elif entry := ALU.get(name):
            self._compute(bind(operands, entry, instruction, encoding), "mode" in entry.modifiers)
        elif name in SPECIAL:
            if name.endswith(("_f32", "_f64")):  # an atomic
                self._check_mode()
            first = program.step
            SPECIAL[name](operands, instruction)
            ordering.mark(program, first, name, instruction)
        elif name in TIMING:
            TIMING[name](operands, instruction)
            if fence := ordering.fence(name, instruction):
                program.emit(fence)
            elif index + 1 in self._labels:  # elsewhere it is counted with the next step
                program.emit(WAIT)
        else:
            raise self._unknown(instruction)
        if _WRITES_EXEC.match(instruction.text):
            operands.follow_exec()

    def _compute(self, step: Step, reads_mode: bool) -> None:
        if reads_mode:
            self._check_mode()
        self._program.emit(*step)

    def _check_mode(self) -> None:
        if self._mode_varies:
            program = self._program
            modes = [program.state("mode"), program.constant(self._operands.mode.bits)]
            program.emit(_CHECK_MODE, (), modes, self._operands.enabled)

    def _unknown(self, instruction: Instruction) -> InputError:
        return self._program.error(
            f"unknown instruction {instruction.mnemonic} for {self._operands.arch}"
        )
