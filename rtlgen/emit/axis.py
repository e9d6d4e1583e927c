"""The top with AXI4-Stream ports: its template's fields, and the cycles that its ports see."""

from collections.abc import Sequence

from bittrue.errors import InputError
from bittrue.rtlgen import hdl
from bittrue.rtlgen.configure.plan import Plan
from bittrue.rtlgen.descriptor import Store


def top_fields(
    inputs: Sequence[int], stream_bytes: int, uploaded: Sequence[Store]
) -> dict[str, object]:
    """`uploaded` lists a writable design's memories, in the order of its upload."""
    if not inputs:
        raise InputError("interface=axis needs a model with an input, whose arrival starts it")
    is_wide = stream_bytes > 1
    streams = {"s_axis": True, "m_axis": False} | ({"s_cfg": True} if uploaded else {})
    sizes = ", ".join(f"32'd{size}" for size in reversed(inputs))
    fields: dict[str, object] = {
        "ports": "".join(_ports(name, stream_bytes, takes) for name, takes in streams.items()),
        "adapter": "bt_axis_wide_ports" if is_wide else "bt_axis_ports",
        "width": f".Bytes({stream_bytes}), " if is_wide else "",
        "keeps": " .s_keep_i(s_axis_tkeep), .m_keep_o(m_axis_tkeep)," if is_wide else "",
        "inputs": len(inputs),
        "input_sizes": f"{{{sizes}}}",
    }
    if not uploaded:
        return fields | {"upload": "", "host": "'0", "start": "start", "error": "frame_error"}
    keep = "s_cfg_tkeep" if is_wide else "1'b1"
    logic = hdl.top(
        "axis_upload", stream_bytes=stream_bytes, keep=keep, last_memory=uploaded[-1].number
    )
    return fields | {"upload": logic, "host": "host", "start": "waiting", "error": "misframed"}


def port_cycles(plan: Plan, stream_bytes: int) -> int:
    """Return the cycles from a sample's first input beat to its last beat on either side."""
    last = plan.passes[-1]
    lag = last.load_lag(plan.hardware.arithmetic.float_bits > 0)
    sent = plan.cycles - lag + 2 * (stream_bytes > 1)  # for the unpacker and the packer
    # The last input beat is taken when its first byte would be.
    loaded = plan.cycles - 1 - (last.load_bytes - 1) % stream_bytes
    return max(sent, loaded)


def _ports(name: str, stream_bytes: int, takes: bool) -> str:
    forward, back = ("input ", "output") if takes else ("output", "input ")
    keep = [(forward, f"[{stream_bytes - 1}:0]", "keep")] if stream_bytes > 1 else []
    signals = [
        (forward, "", "valid"),
        (back, "", "ready"),
        (forward, f"[{8 * stream_bytes - 1}:0]", "data"),
        *keep,
        (forward, "", "last"),
    ]
    return "".join(f"  {way} logic {bits:5} {name}_t{signal},\n" for way, bits, signal in signals)
