"""`pytest --bittrue` runs a test suite with its GPU launches interpreted, as `bittrue exec` would.

pytest imports this module in every run, so it loads nothing else until it is asked to.
"""

from collections.abc import Generator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

import bittrue

if TYPE_CHECKING:
    from bittrue.host.gpu import VirtualGpu

_EXPECTS = "expects_hazard"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("bittrue").addoption
    add("--bittrue", action="store_true", help="interpret GPU launches, with the hazard checks on")
    add("--bittrue-arch", metavar="ARCH", help="the same, for this GPU (default sm_90)")
    add("--bittrue-seed", type=int, default=0, metavar="N", help="the order of blocks and waves")
    add("--bittrue-schedules", type=int, default=1, metavar="N", help="try this many seeds")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Install the virtual GPU early, because a conftest.py may ask whether there is a GPU."""
    early_config.addinivalue_line("markers", f"{_EXPECTS}: it catches a kernel's hazard itself")
    given = early_config.known_args_namespace
    if not (given.bittrue or given.bittrue_arch):
        return
    early_config.add_cleanup((stack := ExitStack()).close)
    try:
        seeds = {"seed": given.bittrue_seed, "schedules": given.bittrue_schedules}
        gpu = stack.enter_context(bittrue.virtual_gpu(given.bittrue_arch, **seeds))
    except bittrue.BittrueError as error:
        raise pytest.UsageError(f"bittrue: {error}") from None
    early_config.pluginmanager.register(_Hazards(gpu))


class _Hazards:
    """Fails any test or collection that triggered a hazard, even if it caught the error."""

    def __init__(self, gpu: "VirtualGpu") -> None:
        self._gpu, self._seen = gpu, 0

    def _fail_on_hazard(self, report: Any, expected: bool) -> Any:
        hazards, self._seen = self._gpu.hazards[self._seen :], len(self._gpu.hazards)
        if hazards and not (expected or report.failed or hasattr(report, "wasxfail")):
            report.outcome, report.longrepr = "failed", "\n".join(map(str, hazards))
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        return self._fail_on_hazard((yield), item.get_closest_marker(_EXPECTS) is not None)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, Any]:
        return self._fail_on_hazard((yield), expected=False)

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if not config.pluginmanager.has_plugin("dsession"):  # under xdist the workers launch
            terminalreporter.write_line(f"bittrue: {self._gpu}")
