"""Designs with real interfaces get in through a design file, and a wrong file is explained."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import bittrue
from bittrue.tb.dut.design_file import DesignFile, expanded
from support.pages import blocks

HERE = Path(__file__).parent
# Each design's twin: the text to replace, and its bug.
TWINS = {
    "axi_lite": ("{busy, done, step} <= {2'b10,", "{busy, step} <= {1'b1,"),
    "hls_block": ("x_ce0      = state == Read", "x_ce0 = state == Read && (i != 0 || o == 0)"),
    "requant_unit": ("+ 64'sd1073741824", "+ (product < 0 ? 64'sd1073741823 : 64'sd1073741824)"),
    "valid_only_conv": ("if (in_valid) line", "if (in_valid || column == 7) line"),
    "weight_stream_int32": ("signed [31:0] sum", "signed [17:0] sum"),
    "wide_axis": ("if (s_axis_tkeep[k])", "if (s_axis_tkeep[0])"),
}
STREAMS = """
interface = [
  { protocol = "stream", prefix = "%s", carries = "input" },
  { protocol = "stream", prefix = "%s", carries = "output" },
]"""
PARALLEL = (
    'interface = [{ protocol = "parallel", carries = { input = "x", output = "y" }, latency = %d }]'
)


@pytest.fixture
def enter(tmp_path, monkeypatch):
    return lambda name: monkeypatch.chdir(shutil.copytree(HERE / name, tmp_path / "design"))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def negating(text, **options):
    Path("design.toml").write_text(text)
    return bittrue.simulate("negate.toml", dut="design.toml", **options)


@pytest.mark.long
@pytest.mark.parametrize("name", TWINS)
def test_a_real_design_passes_and_its_twin_fails(name, enter):
    enter(f"real/{name}")
    assert len(Path("design.toml").read_text().splitlines()) <= 25
    assert (report := bittrue.simulate("layer.toml", dut="design.toml")), report
    vectors = dict(np.load("vectors.npz"))  # computed with Python's integers
    if name == "requant_unit":
        vectors |= {"accumulator": vectors["acc"], "output": vectors["q"]}
        vectors = {key: x[: len(x) // 16 * 16].reshape(-1, 16) for key, x in vectors.items()}
    report = bittrue.simulate("layer.toml", dut="design.toml", input=vectors)
    assert report.outputs["rtl"].ravel().tolist() == vectors["output"].ravel().tolist()
    edit(f"{name}.sv", *TWINS[name])
    assert bittrue.simulate("layer.toml", dut="design.toml").exit_code == 1


@pytest.mark.parametrize("name", ["hls_block", "requant_unit", "valid_only_conv", "wide_axis"])
def test_a_draft_needs_no_edit_where_the_ports_tell_all(name, enter, capsys):
    enter(f"real/{name}")
    bittrue.draft("layer.toml", f"{name}.sv", out="below/drafted.toml")
    assert (report := bittrue.simulate("layer.toml", dut="below/drafted.toml")), report
    with pytest.raises(bittrue.InputError, match="add --force"):
        bittrue.draft("layer.toml", f"{name}.sv", out="below/drafted.toml")


@pytest.mark.parametrize(
    ("source", "top", "protocols"),
    [
        ("registers.sv", "axi_lite", ["axi4-lite"]),
        ("registers.sv", "apb", ["apb"]),
        ("registers.sv", "wishbone", ["wishbone"]),
        ("dma.sv", "dma", ["axi4-master", "ap_ctrl_hs"]),
        ("ram.sv", "ram", ["pulsed", "memory", "memory"]),
        ("matmul.sv", "matmul", ["pulsed", "parallel"]),
    ],
)
def test_a_draft_finds_each_protocol(source, top, protocols, cli):
    target = HERE / "bugs" / ("product.toml" if top == "matmul" else "layer.toml")
    code, out, _ = cli(f"draft {target} --dut {HERE / 'bugs' / source} --top {top}")
    found = [line.split('"')[1] for line in out.splitlines() if line.startswith("protocol")]
    assert (code, found, "tied" in out) == (0, protocols, False)


def test_a_drafts_addresses_fit_the_bus_and_reach_its_pointers(enter):
    enter("bugs")
    edit("registers.sv", "[9:0]  PADDR", "[7:0]  PADDR")
    assert "input = 0x40, output = 0x80" in bittrue.draft("layer.toml", "registers.sv", "apb")
    edit("dma.sv", "ap_start,", "ap_start, input logic [31:0] src, dst,")
    assert "tied = { src = 256, dst = 512 }" in bittrue.draft("layer.toml", "dma.sv")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"s_axis_"', '"s_axi_"', r"interface\[0\]: wide_axis has no port s_axi_tvalid"),
        ('"s_axis_"', '"s_axis_"\nports = { last = "tlast" }', "has no port tlast"),
        ('"s_axis_"', '"s_axis_"\nports = { lats = "x" }', "no signal 'lats', only valid, "),
        ('"s_axis_"', '"s_axis_"\nports = { last = "s_axis_tkeep" }', "is an input of 4 bits, but"),
        (
            '"s_axis_"',
            '"m_axis_"',
            "m_axis_tvalid is an output of 1 bit, but valid must be an input",
        ),
        ('"stream"', '"straem"', "unknown protocol 'straem'; did you mean 'stream'"),
        ('"stream"', '"memory"', "no port s_axis_addr for the protocol memory"),
        ('"input"\n', '"input"\nlatency = 2\n', "unknown key 'latency'"),
        ("format = 1", "tensors.input.lanes = 5", "gives each element of input 6 bits"),
        ("format = 1", "tensors.input.bits = 40", "s_axis_tdata has 32 bits, which is not"),
        ("format = 1", "tensors.input.reshape = [4, 4]", r"tensors.input, of shape \(1, 18\)"),
        ("format = 1", 'clock = "clk"', "has no port clk"),
        ("format = 1", "reset = []", "nothing drives wide_axis's input aresetn"),
        ('"output"', '"input"', "must be an input"),
    ],
)
def test_a_wrong_interface_is_named_with_the_designs_ports(old, new, message, enter):
    enter("real/wide_axis")
    edit("design.toml", old, new)
    with pytest.raises(bittrue.InputError, match=message) as error:
        bittrue.simulate("layer.toml", dut="design.toml")
    assert str(error.value).startswith("design.toml: ")
    assert "Its ports are: aclk, aresetn, s_axis_tvalid, s_axis_tready, s_axis_tdata[32]" in str(
        error.value
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "reads format 1, not 2"),
        ("format = 1", "reset_cycles = 0", "reset_cycles"),
        ("format = 1", "parameters.Depth = 2", "Depth'. The parameters of wide_axis are: none"),
        ("format = 1", 'top = "wide"', "not found in the sources, which have wide_axis"),
        ('"output"', '"output"\ntied.a = 1', "move the key tied above"),
        ("format = 1", "tensors.input.range = [0, 200]", "the range of input"),
        ('"input"', '"wieghts"', "no tensor 'wieghts', only input, weights, bias"),
        ('["wide_axis.sv"]', "[]", "no sources"),
    ],
)
def test_a_wrong_key_is_named(old, new, message, enter):
    enter("real/wide_axis")
    edit("design.toml", old, new)
    with pytest.raises(bittrue.InputError, match=message):
        bittrue.simulate("layer.toml", dut="design.toml")


def test_systemverilog_interfaces_are_ports(enter):
    enter("features")
    design = 'sources = ["negate.sv"]\ntop = "by_interfaces"\n' + STREAMS % ("s.", "m.")
    widths = "interface_parameters = { s.Width = 8, m.Width = 8 }\n"
    assert (report := negating(widths + design)), report
    with pytest.raises(bittrue.InputError, match=r"s\.data gives each element of input 4 bits"):
        negating(design)


def test_a_missing_module_is_named_and_a_file_list_can_supply_it(enter):
    enter("features")
    design = 'sources = ["files.f"]\ntop = "by_primitive"\nclock = []\nreset = []\n' + PARALLEL % 0
    Path("files.f").write_text("negate.sv // the designs\n")
    with pytest.raises(
        bittrue.InputError, match=r"negate\.sv:\d+: the module VENDOR_NEGATE is missing"
    ):
        negating(design)
    Path("vendor").mkdir()
    Path("vendor/limit.vh").write_text("`define LOWEST 8'h80\n")
    Path("vendor/VENDOR_NEGATE.v").write_text(
        '`include "limit.vh"\nmodule VENDOR_NEGATE (input [7:0] I, output [7:0] O);\n'
        "  assign #1 O = I == `LOWEST ? `HIGHEST : -I;\nendmodule\n"
    )
    Path("files.f").write_text("+incdir+vendor +define+HIGHEST=127\n-y vendor\nnegate.sv\n")
    assert (report := negating(design)), report
    assert negating("defines.HIGHEST = 126\n" + design).exit_code == 1


def test_a_file_list_is_read_as_windows_and_other_tools_write_it(enter, monkeypatch):
    enter("features")
    monkeypatch.setenv("HERE", ".")
    text = "/* two\n lines */ +define+A=1 \\\n .\\negate.sv # the top\n$(HERE)/plain.sv\n"
    Path("FILES.F").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    found = expanded(DesignFile(sources=("FILES.F",)))
    assert (found.sources, found.defines) == (("negate.sv", "plain.sv"), {"A": "1"})


def test_dpi_sources_are_built_and_an_edit_to_them_is_seen(enter):
    enter("features")
    design = (
        'sources = ["negate.sv"]\ntop = "by_dpi"\ndpi = ["negate.c"]\nreset = []\n' + PARALLEL % 1
    )
    Path("negate.c").write_text(
        "signed char negate(signed char x) { return x == -128 ? 127 : -x; }"
    )
    assert (report := negating(design)), report
    edit("negate.c", "127", "x")
    assert negating(design).exit_code == 1


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
def test_a_memory_with_no_latency_is_read_and_written_in_place(simulator, enter):
    enter("features")
    design = """sources = ["plain.sv"]\ntop = "in_place"\ninterface = [{ protocol = "pulsed" },
      { protocol = "memory", latency = %d, carries = { input = 1, output = 3 } }]"""
    assert (report := negating(design % 0, simulator=simulator)), report
    assert negating(design % 1, simulator=simulator).exit_code == 1


@pytest.mark.parametrize("simulator", [pytest.param("verilator", marks=pytest.mark.long), "icarus"])
def test_the_manuals_coroutine_drives_a_protocol_of_its_own(simulator, enter):
    enter("features")
    Path("serial.py").write_text(dict(blocks("docs/design-file.md"))["python"])
    design = """sources = ["plain.sv"]\ntop = "by_serial"
    interface = [{ protocol = "cocotb", file = "serial.py", carries = ["input", "output"] }]"""
    assert (report := negating(design, simulator=simulator)), report
    edit("serial.py", "    return", "    assert dut.result.value != 127, 'too high'\n    return")
    report = negating(design, simulator=simulator)
    assert (report.exit_code, "too high" in str(report)) == (1, True)
    edit("serial.py", "dut.mosi", "dut.miso")
    report = negating(design, simulator=simulator)
    assert (report.exit_code, "miso" in str(report.backends["rtl"].error)) == (2, True)


@pytest.mark.parametrize(
    ("bug", "message"),
    [(0, "PASS"), (1, "wrap-around"), (2, "drove X or Z on out_valid"), (3, "no beats, please")],
)
def test_vhdl_runs_in_ghdl(bug, message, enter):
    enter("features")
    design = f'sources = ["negate.vhd"]\nparameters.Bug = {bug}\ntied.enable = 2'
    report = negating(design + STREAMS % ("in_", "out_"), waves=True, out="out")
    assert (report.exit_code, message in str(report)) == (min(bug, 1), True), report
    assert Path("out/dut/waves.fst").stat().st_size


def test_a_block_is_only_for_a_design(enter):
    enter("bugs")
    with pytest.raises(bittrue.InputError, match="only for your own design"):
        bittrue.simulate("product.toml")
    with pytest.raises(bittrue.InputError, match="ptx takes no operands at run time"):
        bittrue.simulate("product.toml", "ptx", dut="matmul.toml")
    given = {"a": np.full((2, 3), 128), "b": np.zeros((3, 2), int)}
    with pytest.raises(bittrue.InputError, match=r"a: .*128"):
        bittrue.simulate("product.toml", dut="matmul.toml", input=given)


def copying(top, keys, interfaces, source="fussy.sv", **options):
    Path("copy.toml").write_text(
        f'kind = "linear"\ninput_shape = [4]\nweights = {np.eye(4, dtype=int).tolist()}\n'
        f"multiplier = {2**30}\nshift = -1"
    )
    tables = ", ".join(f"{{ {each} }}" for each in interfaces)
    Path("design.toml").write_text(
        f'sources = ["{source}"]\ntop = "{top}"\n{keys}\ninterface = [{tables}]'
    )
    return bittrue.simulate("copy.toml", dut="design.toml", **options)


@pytest.mark.long
@pytest.mark.parametrize(
    ("needs", "top_key", "stream_key"),
    [("gap", "", ", gap = 1"), ("run", "", ", gapless = true"), ("one", "overlap = false", "")],
)
def test_a_design_may_limit_the_pace(needs, top_key, stream_key, enter):
    enter("features")
    keys, source = (
        f"parameters.Needs = '\"{needs}\"'\n",
        'protocol = "stream", prefix = "in_", carries = "input"',
    )
    sink = 'protocol = "stream", prefix = "out_", carries = "output"'
    report = copying("paced", keys + top_key, [source + stream_key, f"{sink}, packet = 2"])
    assert report, report
    assert copying("paced", keys, [source, f"{sink}, packet = 2"]).exit_code == 1
    assert "raised TLAST on beat 2" in str(
        copying("paced", keys + top_key, [source + stream_key, sink])
    )


@pytest.mark.long
def test_run_time_operands_may_be_shared_narrow_and_captured(enter):
    enter("features")
    keys = "tensors.bias = { shared = true, range = [-32, 31] }\n"
    carries = 'carries = { input = "x", bias = "bias", output_zero_point = "zero", output = "y" }'
    held = ['protocol = "pulsed"', f'protocol = "parallel", {carries}']
    captured = [held[0], f"{held[1]}, captured = true"]
    assert (report := copying("offset", keys, captured)), report
    assert copying("offset", f"{keys}parameters.Late = true", held)
    report = copying("offset", f"{keys}parameters.Late = true", captured)
    assert (report.exit_code, "FAIL" in report.to_html()) == (1, True)
    given = {"input": [[1, 2, 3, 127]], "bias": [[5]]}  # the zero point keeps the target's 0
    assert copying("offset", keys, held, input=given).outputs["rtl"].tolist() == [[6, 7, 8, 127]]
    with pytest.raises(
        bittrue.InputError, match="gives each element of bias 6 bits, and it needs 16"
    ):
        copying("offset", "tensors.bias.shared = true", held)


@pytest.mark.long
def test_wishbone_is_pipelined_if_it_can_stall(enter):
    enter("features")
    bus = 'protocol = "wishbone", carries = { input = 0, output = 0 }, done = [4, 1]'
    assert (report := copying("pipelined", "", [bus])), report
    classic = f'{bus}, ports = {{ stall = "" }}'
    assert copying("pipelined", "", [classic]).exit_code == 1


@pytest.mark.parametrize(
    ("burst", "first", "beats", "bug", "message"),
    [
        ("FIXED", 0, 2, 0, "PASS"),
        ("FIXED", 0, 16, 0, "PASS"),
        ("FIXED", 0, 17, 0, "illegal burst"),
        *(("WRAP", first, 4, 0, "PASS") for first in (0, 3)),
        ("WRAP", 1, 3, 0, "illegal burst"),
        ("INCR", 1, 4, 0, "crossed a 4 KB boundary"),
        ("WRAP", 1, 4, 1, "wstrb high outside the lanes of beat 1"),
        ("WRAP", 2, 4, 2, "wstrb high outside the lanes of beat 1"),
        (
            "WRAP",
            2,
            4,
            3,
            "differ from the golden model",
        ),  # it reads a lane that it did not ask for
    ],
)
def test_an_axi_master_may_use_narrow_wrapping_and_fixed_bursts(
    burst, first, beats, bug, message, enter
):
    enter("features")
    kind = ("FIXED", "INCR", "WRAP").index(burst)
    Path("burst.mem").write_text(f"{kind} {first} {beats - 1:x} {bug}\n")
    master = 'protocol = "axi4-master", carries = { input = 0xffc, output = 0x40 }'
    report = copying("bursts", "", ['protocol = "pulsed"', master], "bursts.sv")
    assert (report.exit_code, message in str(report)) == (int(message != "PASS"), True), report


@pytest.mark.parametrize(
    ("keys", "latency", "hint"),
    [
        ("", 1, "latency = 2 for interface[1] in design.toml"),
        ('reset_active = "low"', 0, 'reset_active = "high"'),
    ],
)
def test_a_slip_in_the_design_file_is_found_by_trying_its_neighbours(keys, latency, hint, enter):
    enter("features")
    design = f"""sources = ["plain.sv"]\ntop = "in_place"\n{keys}
    interface = [{{ protocol = "pulsed" }},
      {{ protocol = "memory", latency = {latency}, carries = {{ input = 1, output = 3 }} }}]"""
    report = negating(design)
    assert (report.exit_code, f"right with {hint}" in str(report)) == (1, True), report


def test_a_delayed_write_in_a_loop_is_not_lost(enter):
    enter("features")
    Path("fussy.sv").write_text(
        """module looped (input clk, input [7:0] x[4], output logic [7:0] y[4]);
        always @(posedge clk) for (int n = 0; n < 4; n++) y[n] <= #1 x[n];
        endmodule"""
    )
    ports = 'protocol = "parallel", carries = { input = "x", output = "y" }, latency = 1'
    assert (report := copying("looped", "reset = []", [ports])), report


@pytest.mark.long
@pytest.mark.parametrize(
    ("old", "new", "strobed", "message"),
    [
        ("[0x4, 1]", "[0x8, 1]", True, "the bits 0x1 at 0x8 were never set"),
        ("done =", "byte_writes = true\ndone =", True, "PASS"),
        ("done =", "byte_writes = true\ndone =", False, "under random stalls"),
    ],
)
def test_a_register_map_is_polled_and_strobed_as_its_file_says(old, new, strobed, message, enter):
    enter("real/axi_lite")
    edit("design.toml", old, new)
    if not strobed:
        edit("axi_lite.sv", "if (s_axi_wstrb[k])", "if (1)")
    assert message in str(bittrue.simulate("layer.toml", dut="design.toml", max_cycles=3000))
