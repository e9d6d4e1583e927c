"""With --strict-skips, which CI gives, a skip for any reason but these is a failure."""

import pytest

ALLOWED = (
    "there is no GPU to run on",
    "the kernels are for sm_90",
    "a real driver must not be given the fake one's handles",
    "BITTRUE_MODELS does not name a folder",  # .ci/run sets it wherever the models are at hand
)


def pytest_addoption(parser):
    parser.addoption("--strict-skips", action="store_true", help="fail on a skip that is unlisted")


def strict(config, report):
    if report.skipped and config.getoption("--strict-skips"):
        reason = getattr(report, "wasxfail", None) or str(report.longrepr[-1])
        if not reason.removeprefix("Skipped: ").startswith(ALLOWED):
            report.outcome = "failed"
            report.longrepr = f"tests/support/skips.py does not list this skip: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return strict(item.config, (yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return strict(collector.config, (yield))
