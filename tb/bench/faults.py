"""Say where a generated design has hung."""

from typing import Any

from bittrue.tb.messages import DesignError, Job


def hang(harness: Any, job: Job, how: str) -> DesignError:
    value, names = int(harness.state.value), job.state_names
    if not names:
        return DesignError(f"hung: {how}")
    state = names[value] if 0 <= value < len(names) else f"{value}, which has no name"
    return DesignError(f"hung in state {state}{_layer(harness, job, state)}: {how}")


def _layer(harness: Any, job: Job, state: str) -> str:
    """Name the layer that was running. The controller counts a pass once it has started it."""
    names, number = job.pass_names, int(harness.passes.value)
    if not names or state in ("Idle", "Done") or number > len(names):
        return ""
    number = (number - (state in ("Compute", "Load"))) % len(names)
    later = [name for name in names[number:] if name != names[number]]
    return f" of {names[number]}" + (f", before {later[0]}" if later else "")
