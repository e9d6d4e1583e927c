"""The pages as Chromium shows them."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import bittrue
from bittrue.bringup.ladder import RUNGS
from bittrue.cli import main
from bittrue.fuzzing import shard
from bittrue.fuzzing.rtl_coverage import RtlCoverage
from bittrue.isa import fusion as gpu
from bittrue.rtlgen.board.design import generate_board
from bittrue.rtlgen.options import Options
from bittrue.tb.board.faults import Edit, Faults
from bittrue.tb.board.virtual import VirtualBoard
from support.bringup import small_model

CHROMIUM = shutil.which("chromium")
HOSTILE = "\"'><marquee><img src=x onerror=alert(1)>&amp;{{7*7}}"

pytestmark = [
    pytest.mark.long,
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH"),
]

_CELLS = """(svg, [rows, columns]) => {
  const paths = [...svg.querySelectorAll("path[class^=level]")];
  const level = (x, y) => paths.find((p) => p.isPointInFill(new DOMPoint(x + 0.5, y + 0.5)));
  return Array.from({ length: rows }, (_, y) =>
    Array.from({ length: columns }, (_, x) => Number(level(x, y)?.classList[0].at(-1) ?? 0)));
}"""
_GREY = """(element) => {
  const [red, green, blue] = getComputedStyle(element).fill.match(/\\d+/g);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def show(browser):
    """Opens a report, or page.html. Every page must stand alone, and fit a phone."""
    # With the page's own policy off, it is the escaping that is tested.
    with browser.new_context(bypass_csp=True, viewport={"width": 360, "height": 700}) as context:

        def show(report=None):
            path, page, asked = Path("page.html").absolute(), context.new_page(), []
            if report is not None:
                path.write_text(report.to_html(), encoding="utf-8")
            page.on("request", lambda request: asked.append(request.url))
            page.goto(path.as_uri())
            assert asked == [path.as_uri()]
            assert page.locator("script, img, marquee, [onerror]").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 360
            page.set_viewport_size({"width": 1100, "height": 700})
            return page

        yield show


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def matrix(page):
    rows = page.locator(".matrix tbody tr").all()
    return [row.locator(".word").all_text_contents() for row in rows]


def drawn(page, title, rows, columns):
    return np.array(page.locator(f"svg[aria-label^='{title}:']").evaluate(_CELLS, [rows, columns]))


def replay(page, within="main >"):
    return shlex.split(page.locator(f"{within} .replay pre").first.inner_text())[1:]


def test_a_passing_sim_has_cycles_and_a_command_that_repeats_it(show):
    assert main(shlex.split("sim linear --backend rtl,ptx --seed 5 --html page.html")) == 0
    page, rtl = show(), bittrue.info("linear").rtl
    assert texts(page, "h1") == ["✓ PASS linear"]
    assert matrix(page) == [["pass", "pass"]]
    cycles, _, _, _, busy, _ = texts(page, ".cycles tfoot td")
    assert cycles == f"{rtl.cycles:,}"
    assert float(busy.rstrip("%")) == pytest.approx(100 * rtl.multipliers_busy, abs=0.1)
    assert replay(page) == shlex.split("sim linear --backend rtl,ptx --seed 5")


def test_a_failing_sim_shows_the_layer_and_the_values(show, wrong_weight):
    wrong_weight(lambda layer: layer.input_shape[-1] == 4)
    graph = replace(small_model(), name=f"{HOSTILE}\u202e\udcff")
    page = show(bittrue.simulate(graph, "ptx,sass"))
    assert texts(page, "h1") == [f"✕ FAIL {HOSTILE}\\u202e\\udcff"]
    assert matrix(page) == [["pass", "pass"], ["first failure", "pass"], ["downstream", "pass"]]
    assert texts(page, ".channels figcaption b") == ["channel 1"]


def test_each_cell_is_drawn_where_its_value_is_wrong(show):
    expect = bittrue.simulate("conv2d", "golden").outputs["golden"].copy()
    expect[..., 2, 5:8, 7] ^= 1
    expect[..., 15, 0, 18] ^= 64
    page = show(bittrue.simulate("conv2d", "golden", expect=expect))
    right = np.zeros((16, 16))
    right[2, 5:8] = 1
    assert (drawn(page, "channel 7", 16, 16) == right).all()
    right[15, 0] = 5
    assert (drawn(page, "all channels", 16, 16) == right).all()
    assert np.flatnonzero(drawn(page, "by channel", 1, 19)).tolist() == [7, 18]

    for scheme, sign in (("light", -1), ("dark", 1)):
        page.emulate_media(color_scheme=scheme)
        greys = [page.locator(f".legend .level{n}").evaluate(_GREY) for n in range(6)]
        assert (sign * np.diff(greys) > 15).all()


def test_what_did_not_run_is_never_a_pass(show, monkeypatch):
    assert texts(show(bittrue.simulate("linear", "golden")), "h1") == ["NOT COMPARED linear"]

    def refuse(*_, **__):
        raise bittrue.ToolError(HOSTILE)

    monkeypatch.setattr(gpu, "compile_layer", refuse)
    page = show(bittrue.simulate("linear_f32"))
    assert matrix(page) == [[*["not compared"] * 4, "n/a"]]
    assert texts(page, ".badge.pass") == []
    assert texts(page, ".detail") == [HOSTILE] * 4


def test_a_passing_campaign_shows_its_coverage(show):
    report = bittrue.fuzz("ptx", examples=3, seed=4)
    lines = RtlCoverage(2000, 1999, {"bt_core.sv:9": "else"}, {}, 8, 2, {"bt_core.sv": ["x"]})
    page = show(replace(report, rtl_coverage=lines))
    assert texts(page, "h1 .badge") == ["✓ PASS"]
    assert texts(page, ".missed span") == report.empty_bins["ptx"]
    assert texts(page, "#rtl-coverage tr") == ["lines 1,999 of 2,000 99.9%", "toggles 2 of 8 25.0%"]
    assert texts(page, "#rtl-coverage details[open] dt") == ["bt_core.sv:9"]
    assert main([*replay(page), "--json", "again.json"]) == 0
    assert json.loads(Path("again.json").read_text())["coverage"] == report.coverage
    assert texts(show(replace(report, interrupted=True)), "h1 .badge") == ["INTERRUPTED"]


def test_a_failing_campaign_maps_each_failure(show, wrong_weight, monkeypatch):
    wrong_weight()
    monkeypatch.setattr(shard, "SHRINK_SECONDS", 0)
    words = "fuzz --backend ptx --examples 25 --html page.html --out"
    assert main([*words.split(), HOSTILE]) == 1
    page = show()
    assert page.locator(".failure .heat").count() == page.locator(".failure").count() > 0
    assert replay(page, ".failure")[1].startswith(HOSTILE)
    assert main(replay(page, ".failure")) == 1


def test_the_example_design_is_wrong_only_on_its_border(show, examples, monkeypatch):
    monkeypatch.setattr("bittrue.fuzzing.dut.causes.SHRINK_SECONDS", 0)
    folder = examples / "own_rtl"
    design = [str(folder / "layer.toml"), "--dut", str(folder / "my_conv.sv"), "--top", "my_conv"]
    assert main(["fuzz", *design, "--examples", "1", "--html", "page.html"]) == 1
    page = show()
    cells = drawn(page, "all channels", 6, 6)
    assert cells.any()
    assert not cells[1:-1, 1:-1].any()
    assert "--dut" in replay(page, ".failure")


def test_a_suite_opens_its_failures(show, wrong_weight):
    wrong_weight()
    np.save("y.npy", ~bittrue.simulate("linear", "golden").outputs["golden"])
    np.save("x.npy", np.zeros(bittrue.info("linear").ports["input"].shape, np.int8))
    Path("suite.toml").write_text(
        '[[test]]\ntarget = "linear"\nbackends = "rtl"\n'
        f'[[test]]\nname = {json.dumps(HOSTILE)}\ntarget = "linear"\nbackends = "ptx"\n'
        'vectors = [{ input = "x.npy", expect = "y.npy" }]\n'
    )
    assert main(["regress", "suite.toml", "--html", "page.html"]) == 1
    page = show()
    assert texts(page, ".test[open] h2") == [f"✕ FAIL {HOSTILE}"]
    assert matrix(page) == [["first failure"], ["pass"]]
    assert page.locator(".heat").count() == 2
    assert replay(page, ".failure")[-1] == HOSTILE
    assert not page.locator(".cycles").is_visible()
    page.get_by_role("link", name="linear").click()
    page.locator(".cycles").wait_for()


def test_a_board_shows_how_far_it_climbed(show):
    page = show(bittrue.regress("linear", virtual=True))
    assert texts(page, ".rung.reached > b") == list(RUNGS)
    assert page.locator(".cycles").is_visible()

    port = ".zero_point_i(pass.zero_point[7:0]"
    faults = Faults(edits=(Edit("bt_core.sv", port, f"{port} ^ 8'd16"),))
    with VirtualBoard(generate_board(bittrue.load("linear"), Options()), faults) as board:
        page = show(bittrue.regress("linear", port=board.port))
    assert texts(page, ".rung > .badge") == [*["✓ PASS"] * 4, "✕ FAIL", *["NOT RUN"] * 3]
    assert page.locator(".rung .heat").is_visible()
    assert page.locator(".cycles").count() == 0
