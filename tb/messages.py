"""The messages between the host and the generated design's bench. They travel pickled."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    samples: list[bytes]
    first_sample: int  # its number in reports
    output_bytes: int
    upload: bytes | None
    cycle_limit: int
    state_names: tuple[str, ...]
    pass_names: tuple[str, ...]
    stress: bool
    seed: int
    interface: str
    stream_bytes: int
    input_packets: tuple[int, ...]
    output_packets: tuple[int, ...]
    has_state: bool  # so a sample repeats only at the same place after a reset


@dataclass(frozen=True)
class TakeCoverage:
    """Asks the bench to write its coverage counts since the last request to a file."""

    path: str


@dataclass(frozen=True)
class Run:
    """The output, cycles and probed inner values of one sample."""

    output: bytes
    cycles: int
    probed: bytes


@dataclass(frozen=True)
class Fault:
    """The design misbehaved."""

    what: str | None  # follows the design's name; None for an assertion, which is in the log
    stage: str  # what the bench was trying


@dataclass(frozen=True)
class Alive:
    """Sent every second of a long job, so that the host can tell slow from stuck."""

    cycles: int = 0  # since the job began
    sample_cycles: int = 0  # of its first sample, once that is done


class DesignError(Exception):
    """Ends a job, inside the bench. The message follows the design's name in a sentence."""


class FailedAssertionError(Exception):
    """An assertion of the design or the monitor failed; the simulator has logged which."""
