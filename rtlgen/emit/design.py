"""A generated design: its files, and what a testbench has to know to drive it."""

from collections.abc import Mapping
from dataclasses import dataclass

from bittrue.rtlgen.configure.hardware import Hardware
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.emit.streams import Streams


@dataclass(frozen=True)
class Design:
    """The top module's ports are clk, rst, start, done, x_addr, x_dout, y_addr, y_we and y_din.

    With the "axis" interface they are aclk, aresetn, s_axis_*, m_axis_* and frame_error.

    A writable design also has cfg_valid and cfg_byte. Its sources do not depend on the layer,
    which arrives as `upload`: one byte a cycle, after a reset and before `start`. A later reset
    keeps it.
    """

    top: str
    sources: Mapping[str, str]  # file name to SystemVerilog, in compile order
    images: Mapping[str, str]  # path, relative to the working directory, to $readmemh text
    x_address_bits: int
    y_address_bits: int
    input_bytes: int
    output_bytes: int
    cycle_limit: int  # a run that takes longer has hung
    state_signal: str | None  # the controller's state register, as a path below the top
    state_names: tuple[str, ...]  # by the register's value
    pass_signal: str | None = None  # likewise its pass counter
    upload: bytes | None = None
    cycles: int | None = None  # from start to done, as the cycle model predicts
    probe: str | None = None  # the instance whose mask_q and bytes_i carry every computed byte
    probe_lanes: int = 1
    plan: Plan | None = None
    features: tuple[str, ...] = ()  # what it exercises, for a campaign's coverage
    interface: str = "memory"
    input_packets: tuple[int, ...] = ()  # the bytes of each input tensor
    output_packets: tuple[int, ...] = ()
    bus_bytes: int = 0  # of its AXI4 master, if it has external memory
    stream_bytes: int = 1  # in a beat of its AXI4-Stream ports, which have TKEEP if it is over 1

    @property
    def hardware(self) -> Hardware:
        assert self.plan
        return self.plan.hardware

    @property
    def has_state(self) -> bool:
        return bool(self.plan and self.plan.program.graph.state)

    @property
    def streams(self) -> Streams:
        assert self.plan
        return Streams(self.plan.program, self.plan.passes)

    @property
    def pass_names(self) -> tuple[str, ...]:
        """What each pass works on, if a hang can be traced to one."""
        if not (self.plan and self.pass_signal):
            return ()
        return tuple(map(self.plan.program.layer_name, range(len(self.plan.passes))))

    @property
    def files(self) -> dict[str, str]:
        listing = "".join(f"{name}\n" for name in self.sources)
        return {**self.sources, **self.images, "files.f": listing}
