"""Checks a SASS schedule by walking every path forwards with a clock and a scoreboard.

It shares nothing with the scheduler: registers come from the text, and the figures are its own.
"""

import re

UNITS = {
    "alu": "MOV IADD3 LOP3 SHF PRMT SEL LEA VIMNMX IABS ISETP I2IP FMNMX",
    "fma": "IMAD IDP VIADD FADD FMUL FFMA",
    "wide": "CS2R",
    "late": "S2R S2UR LDC LDG STG LDS STS",
    "mma": "IMMA",
    "uniform": "UIADD3",
    "move": "UMOV ULDC",
    "flow": "BRA EXIT BAR NOP",
}
UNIT_OF = {opcode: unit for unit, opcodes in UNITS.items() for opcode in opcodes.split()}
READERS = ("alu", "fma", "wide", "late", "mma", "uniform", "move")
READ_AFTER_WRITE = {
    "alu": (4, 5, 5, 5, 7),
    "fma": (5, 4, 4, 5, 7),
    "wide": (5, 4, 6, 5, 7),
    "mma": (24, 24, 24, 24, 24),
    "move": (2, 2, 2, 2, 2, 2, 2),
    "uniform": (6, 6, 6, 9, 9, 4, 4),
}
LONGEST = 24


class Effects:
    def __init__(self, instruction):
        name, words = instruction.modifiers, [str(operand) for operand in instruction.operands]
        self.opcode, self.control = instruction.opcode, instruction.control
        self.unit = UNIT_OF[self.opcode]
        widths = [1] * len(words)
        if self.opcode == "IMAD" and {"WIDE", "HI"} & set(name):
            self.unit, widths[0], widths[-1] = "wide", 1 + ("WIDE" in name), 2
        elif self.opcode == "IMMA":
            widths = [4, 4, 2, 4]
        elif words:
            widths[self.opcode in ("STG", "STS")] = 4 if "128" in name else 1 + ("64" in name)
            widths[0] += self.opcode == "CS2R"
        results = 0 if self.unit == "flow" or self.opcode in ("STG", "STS") else 1
        while self.opcode in ("IADD3", "ISETP", "LEA", "IMAD") and words[results][0] == "P":
            results += 1
        cells = [_cells(word, width) for word, width in zip(words, widths, strict=True)]
        self.writes, self.reads = set().union(*cells[:results]), set().union(*cells[results:])
        self.guard = _cells(str(instruction.guard or ""), 1)


def _cells(operand, width):
    found = re.findall(r"\b(U?[RP])(\d+)", operand)
    width = 2 if "desc" in operand else 1 if "[" in operand else width
    return {f"{file}{int(index) + n}" for file, index in found for n in range(width)}


def _distance(first, second):
    needs = [6 if first.opcode == "BAR" and second.opcode == "LDS" else 0]
    sets = {first.control.read, first.control.write} - {None}
    if any(second.control.wait >> barrier & 1 for barrier in sets):
        needs.append(2)
    if (first.reads | first.guard) & second.writes:
        needs.append({"mma": 7, "uniform": 3, "move": 3}.get(first.unit, 1))
        needs.append(2 if second.unit in ("mma", "late") else 1)
    if first.unit == "late":
        return max(needs)
    for cell in first.writes & (second.reads | second.guard):
        if cell in second.guard or second.opcode == "BRA":
            needs.append(13)
        elif cell[0] == "P":
            needs.append(4 if second.unit == "alu" else 5)
        else:
            needs.append(READ_AFTER_WRITE[first.unit][READERS.index(second.unit)])
    if first.writes & second.writes:
        needs.append(24 if first.unit == "mma" else 2 if second.unit == "mma" else 1)
        needs.append(7 if (first.unit, second.unit) == ("uniform", "move") else 1)
        needs.append(6 if second.guard else 1)
    return max(needs)


def faults(function):
    """The (first, second) addresses of each pair that is too close, or that lacks a wait."""
    code = function.instructions
    effects = [Effects(instruction) for instruction in code]

    def following(index):
        instruction = code[index]
        if instruction.opcode == "BRA":
            yield function.target(instruction)
        stops = instruction.opcode in ("BRA", "EXIT") and not instruction.guard
        if not stops and index + 1 < len(code):
            yield index + 1

    reachable = [0]
    for index in reachable:
        reachable += set(following(index)) - set(reachable)

    found = set()
    for start in reachable:
        first = effects[start]
        late = first.unit == "late"
        # Where we are, the cycles since `first`, and whether it may yet write and read.
        states = [(index, first.control.stall, late, late) for index in following(start)]
        seen = set()
        while states:
            index, cycles, writing, reading = state = states.pop()
            if state in seen or not (cycles < LONGEST or writing or reading):
                continue
            seen.add(state)
            second = effects[index]
            waited = {n for n in range(6) if second.control.wait >> n & 1}
            writing = writing and first.control.write not in waited
            reading = reading and writing and first.control.read not in waited
            if (
                cycles < _distance(first, second)
                or (writing and first.writes & (second.reads | second.writes))
                or (reading and first.reads & second.writes)
            ):
                found.add((code[start].address, code[index].address))
            cycles = min(cycles + second.control.stall, LONGEST)
            states += [(after, cycles, writing, reading) for after in following(index)]
    return found
