"""How the bench ends a job in which the design misbehaved."""

from typing import Any

from bittrue.tb.messages import Job


class DesignError(Exception):
    """The message follows the design's name in a sentence."""


class FailedAssertionError(Exception):
    """An assertion of the design or the monitor failed; Verilator has logged which."""


def hang(harness: Any, job: Job, how: str) -> DesignError:
    value, names = int(harness.state.value), job.state_names
    if job.own:
        return DesignError(f"hung: {how} (--max-cycles sets the limit)")
    if not names:
        return DesignError(f"hung: {how}")
    state = names[value] if 0 <= value < len(names) else f"{value}, which has no name"
    return DesignError(f"hung in state {state}: {how}")
