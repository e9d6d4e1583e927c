"""What makes a design's folder stand alone: test vectors, a testbench and a FuseSoC core."""

from collections.abc import Iterable
from itertools import accumulate

from bittrue.rtlgen import hdl
from bittrue.rtlgen.emit.design import Design
from bittrue.rtlgen.emit.streams import Bytes


def standalone_files(
    design: Design, inputs: Bytes, expected: Bytes, reads: Iterable[str] = (), **fields: object
) -> dict[str, str]:
    """`reads` names any other files that the testbench reads, and `fields` fill its template."""
    if not design.input_bytes:  # SystemVerilog has no empty array
        inputs = expected[:, :1] * 0
    vectors = {"vectors/input.mem": _hex(inputs), "vectors/expected.mem": _hex(expected)}
    bench = _testbench(design, len(inputs), inputs.shape[1], **fields)
    return {
        **design.files,
        **vectors,
        **bench,
        "testbench.f": "".join(f"{name}\n" for name in bench),
        f"{design.top}.core": _core(design, bench, [*vectors, *reads]),
    }


def _hex(samples: Bytes) -> str:
    return samples.tobytes().hex("\n") + "\n"


def _testbench(design: Design, samples: int, input_bytes: int, **fields: object) -> dict[str, str]:
    driver = hdl.top(
        f"{design.interface}_tb",
        top=design.top,
        input_ends=", ".join(map(str, accumulate(design.input_packets))),
        output_ends=", ".join(map(str, accumulate(design.output_packets))),
        x_address_bits=design.x_address_bits,
        y_address_bits=design.y_address_bits,
        stream_bytes=design.stream_bytes,
        upload_bytes=len(design.upload or b""),
        **fields,
    )
    text = hdl.top(
        "testbench",
        top=design.top,
        driver=driver,
        samples=samples,
        input_bytes=input_bytes,
        output_bytes=design.output_bytes,
        cycle_limit=2 * design.cycle_limit + len(design.upload or b""),  # with room for its stalls
    )
    sources = hdl.sources_for(text) | {f"{design.top}_tb.sv": text}
    return {f"tb/{name}": text for name, text in sources.items() if name not in design.sources}


def _core(design: Design, bench: Iterable[str], vectors: Iterable[str]) -> str:
    import yaml

    def sources(names: Iterable[str]) -> dict[str, object]:
        return {"file_type": "systemVerilogSource", "files": list(names)}

    def data(names: Iterable[str]) -> dict[str, object]:
        return {"file_type": "user", "files": [{name: {"copyto": name}} for name in names]}

    weights = {"weights": data(design.images)} if design.images else {}
    core = {
        "name": f"bittrue:generated:{design.top}:0",
        "filesets": {
            "rtl": sources(design.sources),
            **weights,
            "tb": sources(bench),
            "vectors": data(vectors),
        },
        "targets": {
            "default": {"filesets": ["rtl", *weights], "toplevel": design.top},
            "sim": {
                "filesets": ["rtl", *weights, "tb", "vectors"],
                "toplevel": f"{design.top}_tb",
                "flow": "sim",
                "flow_options": {
                    "tool": "verilator",
                    "mode": "binary",
                    "verilator_options": ["--timing", "--assert"],
                },
            },
        },
    }
    return "CAPI=2:\n" + yaml.safe_dump(core, sort_keys=False)
