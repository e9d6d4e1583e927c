"""A DUT as a circuit for proofs, with its own port names and the interfaces bound to them."""

from dataclasses import dataclass, replace

from bittrue.base.progress import Status
from bittrue.errors import InputError
from bittrue.proof.logic.netlist import Module, Netlist
from bittrue.tb.dut.design import DutDesign
from bittrue.tb.dut.synthesis import for_yosys
from bittrue.tb.dut.wrapper import TOP
from bittrue.tb.dut_bench.job import Harness
from bittrue.tb.interfaces.parallel import Parallel
from bittrue.tb.interfaces.stream import Stream

CLOCK = "bt_clk"
_MOST_RESET_CYCLES = 32  # only the end of a longer reset is modelled, from any state


@dataclass(frozen=True)
class DutPorts:
    module: Module
    harness: Harness

    @property
    def streams(self) -> list[Stream]:
        return [each for each in self.harness.interfaces if isinstance(each, Stream)]

    @property
    def parallels(self) -> list[Parallel]:
        return [each for each in self.harness.interfaces if isinstance(each, Parallel)]

    @property
    def overlaps(self) -> bool:
        return self.harness.overlap and not self.parallels

    def idle(self, in_reset: bool = False) -> dict[str, int]:
        """Return the inputs that offer nothing, and take whatever comes."""
        given = {pin.name: level if in_reset else 1 - level for pin, level in self.harness.resets}
        for stream in self.streams:
            pin = stream.pins["ready" if stream.is_output else "valid"]
            given |= {pin.name: int(stream.is_output)} if pin else {}
        return given

    def resetting(self) -> list[dict[str, int]]:
        return [self.idle(in_reset=True)] * min(self.harness.reset_cycles, _MOST_RESET_CYCLES)


def read_ports(packed: DutDesign, status: Status) -> DutPorts:
    """Elaborate a DUT with Yosys. `packed` must be bound with no padding between ports."""
    if packed.dut.file.is_vhdl or packed.dut.file.dpi:
        raise InputError("proofs take Verilog designs, with no DPI")
    for each in packed.harness.interfaces:
        if not isinstance(each, Stream | Parallel):
            raise InputError(f"proofs take streams and parallel ports, not {each.title}")
    (whole,), wires = (
        Netlist(for_yosys(packed), status, hierarchy=False).instances(TOP),
        packed.harness.wires,
    )
    inputs, outputs = (
        {pin.name: nets[pin.offset : pin.offset + pin.bits] for pin in pins}
        for nets, pins in (
            (whole.inputs["bt_in"], wires.input_pins),
            (whole.outputs["bt_out"], wires.output_pins),
        )
    )
    inputs[CLOCK] = whole.inputs[CLOCK]
    return DutPorts(
        replace(whole, name=packed.dut.top, inputs=inputs, outputs=outputs), packed.harness
    )
