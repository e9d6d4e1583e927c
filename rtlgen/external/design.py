"""The design with external memory: a programmable core, and one model's image for it."""

from dataclasses import dataclass, field

from bittrue.golden.graph import Graph
from bittrue.rtlgen import hdl
from bittrue.rtlgen.configure.hardware import Hardware, index_bits
from bittrue.rtlgen.descriptor import STATES, Store
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.streams import Streams
from bittrue.rtlgen.external.compiler import Compiled, check_runs, compile_for
from bittrue.rtlgen.external.core import Core, configure, general_core, with_depth
from bittrue.rtlgen.external.image import read_layout
from bittrue.rtlgen.external.tiling import BufferTooSmallError
from bittrue.rtlgen.options import MAX_BUFFER_BYTES, Capacity, Options
from bittrue.rtlgen.schedule.program import Schedule

TOP = "bittrue_core"  # whatever the model, so that equal cores have equal sources
_LEAST_BENCH_MEMORY_BITS = 21  # so that one simulator serves every small model
_BENCH_SLACK = 8192  # bytes, as a bench moves the region about


@dataclass(frozen=True)
class ExternalDesign(Design):
    """The top's ports are aclk, aresetn, irq, s_axil_* and m_axi_*.

    `upload` is the image, and `x_address_bits` sizes a bench's memory.
    """

    compiled: Compiled = field(kw_only=True)

    @property
    def hardware(self) -> Hardware:
        return self.compiled.core.hardware

    @property
    def has_state(self) -> bool:
        return bool(self.compiled.program.graph.state)

    @property
    def streams(self) -> Streams:
        return self.compiled.streams

    @property
    def pass_names(self) -> tuple[str, ...]:
        return tuple(map(self.compiled.program.layer_name, self.compiled.entries))


def configure_and_compile(
    graph: Graph, options: Options, capacity: Capacity | None = None
) -> Compiled:
    program = Schedule(graph)
    return compile_for(core_for(program, options, capacity), program)


def core_for(program: Schedule, options: Options, capacity: Capacity | None = None) -> Core:
    """Configure a core for a model. A buffer whose size is not given grows until the model fits.

    With a `capacity`, the core starts from `options` alone, and has every unit.
    """
    core = general_core(options, capacity) if capacity else configure(program, options)
    given = {Store.ACTIVATION: options.activation_buffer, Store.CONSTANT: None}
    while True:
        try:
            check_runs(core, program)
        except BufferTooSmallError as error:
            if given.get(error.store, True) or error.words > MAX_BUFFER_BYTES:
                raise
            core = with_depth(core, error.store, 1 << index_bits(error.words))
        else:
            return core


def core_sources(core: Core) -> dict[str, str]:
    """Return the SystemVerilog files of TOP, in compile order."""
    top = hdl.top(
        "external",
        top=TOP,
        core_id=f"{core.id:08x}",
        parameters=hdl.parameters(core.hardware.parameters),
        bus_bytes=core.bus_bytes,
        data_msb=8 * core.bus_bytes - 1,
        strobe_msb=core.bus_bytes - 1,
        out_lanes=core.hardware.split.out_lanes,
        requantisers=core.hardware.split.requantisers,
    )
    return hdl.sources_for(top) | {f"{TOP}.sv": top}


def external_design(compiled: Compiled) -> ExternalDesign:
    layout = read_layout(compiled.image)
    inputs, outputs = (
        tuple(each.size for each in side) for side in (layout.inputs, layout.outputs)
    )
    memory_bits = max(index_bits(compiled.region_bytes + _BENCH_SLACK), _LEAST_BENCH_MEMORY_BITS)
    return ExternalDesign(
        top=TOP,
        sources=core_sources(compiled.core),
        images={},
        x_address_bits=memory_bits,
        y_address_bits=memory_bits,
        input_bytes=sum(inputs),
        output_bytes=sum(outputs),
        cycle_limit=2 * compiled.cycles + 1000,
        cycles=compiled.cycles,
        state_signal="u_core.u_control.state_q",
        state_names=STATES,
        pass_signal="u_dma.passes",
        upload=compiled.image,
        probe="u_core.u_results",
        probe_lanes=compiled.hardware.split.requantisers,
        features=tuple(sorted(compiled.features)),
        interface="external",
        input_packets=inputs,
        output_packets=outputs,
        bus_bytes=compiled.core.bus_bytes,
        compiled=compiled,
    )
