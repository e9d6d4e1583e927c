"""The FPGAs that a design can be synthesised for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from bittrue.base import schema
from bittrue.errors import InputError

Usage = dict[str, int]  # by resource: lut, ff, dsp, bram and, on an iCE40, spram
Costs = Mapping[str, Mapping[str, int]]  # by resource, how much of it each pattern of cell takes

DEFAULT_PART = "ecp5-85k"
WITHOUT_OUTPUT_PINS = "; delete -output"  # ends a script. The logic behind the outputs stays.
WITHOUT_STREAM_PINS = "; delete -port w:*_tdata w:*_tkeep"  # the same, for wide streams' data


@dataclass(frozen=True)
class Simulation:
    """How to get a netlist of cells that Yosys has models of."""

    script: str
    extent: str  # in words, for the report
    models: str | None = None  # below Yosys's share folder


@dataclass(frozen=True)
class Packer:
    """The tool that makes a bitstream of the file that nextpnr writes for `flag`."""

    tool: str
    flag: str
    reads: str
    suffix: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Family:
    name: str
    script: str
    lut: str  # what its look-up tables are called
    mapped: Costs  # Yosys's cells
    placed: Costs  # nextpnr's, which include the LUTs that packing adds
    block_shapes: tuple[tuple[int, int], ...]  # the words and bits that a block RAM can have
    enabled_bits: int = 9  # that share a write enable in a block RAM
    has_lut_ram: bool = True
    router: str | None = None
    simulation: Simulation | None = None
    caveats: tuple[str, ...] = ()  # of its timing
    packer: Packer | None = None
    library: str | None = None  # declares its PLL, below Yosys's share folder
    constraints: str = ""  # the format of its pin file
    package_case: Callable[[str], str] = str  # spells a package as nextpnr does
    without_pins: str = ""  # ends the script of a design that is on no board


@dataclass(frozen=True)
class Part:
    name: str
    family: Family
    capacity: Mapping[str, int]
    device: tuple[str, ...] = ()  # as nextpnr's arguments
    package: str = ""
    mhz: float | None = None  # the default goal

    @property
    def resources(self) -> dict[str, str]:
        luts = f"{self.family.lut}s"
        names = {"lut": luts, "ff": "flip-flops", "dsp": "DSPs", "bram": "block RAMs"}
        return names | ({"spram": "SPRAMs"} if "spram" in self.capacity else {})


_BLOCK_OF_18K = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
_ECP5 = Family(
    name="ecp5",
    script="synth_ecp5",
    lut="LUT4",
    mapped={
        "lut": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "ff": {"TRELLIS_FF": 1},
        "dsp": {"MULT18X18D": 1},
        "bram": {"DP16KD": 1, "PDPW16KD": 1},
    },
    placed={
        "lut": {"TRELLIS_COMB": 1, "TRELLIS_RAMW": 2},
        "ff": {"TRELLIS_FF": 1},
        "dsp": {"MULT18X18D": 1},
        "bram": {"DP16KD": 1},
    },
    block_shapes=_BLOCK_OF_18K,
    router="nextpnr-ecp5",
    simulation=Simulation(
        # Yosys's own adder cells have no Verilog form, so they are taken apart again.
        "synth_ecp5 -nodsp -run :map_ram; maccmap -unmap; techmap t:$alu",
        "stopped before DSP and RAM mapping",
    ),
    packer=Packer("ecppack", "--textcfg", "routed.config", ".bit", ("--compress",)),
    library="lattice/cells_bb_ecp5.v",
    constraints="lpf",
    package_case=str.upper,
)
# synth_ice40, in pieces, with a step against each of two faults in Yosys 0.71.
_ICE40_SCRIPT = (
    "synth_ice40 -dsp -run :coarse; "
    # Packing an adder of two registered products into a DSP loses one. An $alu is not packed.
    "opt -nodffe -nosdff; wreduce; alumacc t:$add; "
    "synth_ice40 -dsp -run coarse:map_ram; "
    # Mapping a RAM spreads the undefined bits past a ROM's end into its last word.
    "memory_libmap -lib +/ice40/brams.txt -lib +/ice40/spram.txt -no-auto-huge; "
    "setundef -zero -params t:$__ICE40_RAM4K_; "
    "synth_ice40 -dsp -run map_ram:"
)
_ICE40 = Family(
    name="ice40",
    script=_ICE40_SCRIPT,
    lut="LUT4",
    mapped={
        "lut": {"SB_LUT4": 1},
        "ff": {"SB_DFF*": 1},
        "dsp": {"SB_MAC16": 1},
        "bram": {"SB_RAM40_4K*": 1},
        "spram": {"SB_SPRAM256KA": 1},
    },
    placed={"lut": {"ICESTORM_LC": 1}, "dsp": {"ICESTORM_DSP": 1}, "bram": {"ICESTORM_RAM": 1}},
    block_shapes=((256, 16), (512, 8), (1024, 4), (2048, 2)),
    enabled_bits=1,
    has_lut_ram=False,
    router="nextpnr-ice40",
    simulation=Simulation(_ICE40_SCRIPT, "fully mapped", "ice40/cells_sim.v"),
    caveats=("nextpnr does not time the inside of an iCE40's DSPs, so the real Fmax may be lower",),
    packer=Packer("icepack", "--asc", "routed.asc", ".bin"),
    library="ice40/cells_sim.v",
    constraints="pcf",
    package_case=str.lower,
    # The package has too few pins for a kernel's ports.
    without_pins=WITHOUT_OUTPUT_PINS,
)
_XC7 = Family(
    name="xc7",
    script="synth_xilinx -family xc7 -flatten -noiopad -noclkbuf",
    lut="LUT6",
    mapped={
        "lut": {
            **dict.fromkeys(("LUT?", "INV", "SRL*", "RAM32X1S", "RAM64X1S"), 1),
            **dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2),
            **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4),
        },
        "ff": {"FD*": 1},
        "dsp": {"DSP48E1": 1},
        "bram": {"RAMB18E1": 1, "RAMB36E1": 2},
    },
    placed={},
    block_shapes=_BLOCK_OF_18K,
)


def _ecp5(size: str, luts: int, dsps: int, brams: int) -> Part:
    capacity = {"lut": luts, "ff": luts, "dsp": dsps, "bram": brams}
    return Part(f"ecp5-{size}", _ECP5, capacity, (f"--{size}", "--speed", "6"), "CABGA381", 100)


PARTS = {
    part.name: part
    for part in (
        # The 25F's die under another IDCODE. nextpnr uses all of it; Lattice rates it for half.
        _ecp5("12k", luts=24_288, dsps=28, brams=56),
        _ecp5("25k", luts=24_288, dsps=28, brams=56),
        _ecp5("45k", luts=43_848, dsps=72, brams=108),
        _ecp5("85k", luts=83_640, dsps=156, brams=208),
        Part(
            "ice40-up5k",
            _ICE40,
            {"lut": 5280, "ff": 5280, "dsp": 8, "bram": 30, "spram": 4},
            ("--up5k",),
            "sg48",
            mhz=24,
        ),
        Part("xc7", _XC7, {}),
    )
}


def find_part(name: str) -> Part:
    return PARTS[schema.choose("part", name, PARTS)]


def netlist_part(netlist: bool, name: str | None) -> Part | None:
    """The part that --netlist and --part choose, if they ask for a netlist."""
    if not netlist:
        if name is not None:
            raise InputError("a part matters only to a netlist: add --netlist")
        return None
    part = find_part(DEFAULT_PART if name is None else name)
    if part.family.simulation is None:
        raise InputError(f"only an ECP5's or an iCE40's netlist can be simulated, not {name}'s")
    return part


def usage(cells: Mapping[str, int], costs: Costs) -> Usage:
    return {
        resource: sum(
            count * cost
            for pattern, cost in patterns.items()
            for cell, count in cells.items()
            if fnmatchcase(cell, pattern)
        )
        for resource, patterns in costs.items()
    }
