"""How the bench ends a job in which the design misbehaved."""


class DesignError(Exception):
    """The message follows the design's name in a sentence."""


class FailedAssertionError(Exception):
    """An assertion of the design or the monitor failed; Verilator has logged which."""
