"""The errors that reach users. Each message is one sentence that names the cause."""


class BittrueError(Exception):
    """Base of every error that the command line reports without a traceback."""

    exit_code: int


class ExecutionError(BittrueError):
    """A kernel or a design misbehaved while running: a hazard, a broken protocol or a hang."""

    exit_code = 1


class InputError(BittrueError, ValueError):
    """A file, an argument or a listing is wrong or unsupported."""

    exit_code = 2


class ToolError(BittrueError):
    """An outside program is missing or failed."""

    exit_code = 3
