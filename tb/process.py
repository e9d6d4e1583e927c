"""Start a simulator process, exchange messages with it, and detect when it dies or hangs."""

import os
import pickle
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import find_libpython

from bittrue.base import interrupts
from bittrue.errors import BittrueError, ExecutionError, ToolError
from bittrue.tb.messages import Alive, TakeCoverage
from bittrue.tb.sources import write_files
from bittrue.tb.verilator.build import cocotb_folder
from bittrue.tb.working_folder import link_files, working_folder

PATIENCE = 60.0  # seconds of silence that count as a hang; a bench reports every second


@dataclass(frozen=True)
class Launch:
    """How to start a simulator. Its standard input is the socket to the host."""

    command: Sequence[str]
    environment: Mapping[str, str]
    writes_waves: bool = False  # if so, it needs time to exit


class SimulatorProcess:
    def __init__(
        self, launch: Launch, images: Mapping[str, str], folders: Sequence[Path] = ()
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="bittrue-"))
        environment = {
            **launch.environment,
            "COCOTB_RESULTS_FILE": str(self._folder / "results.xml"),
        }
        working = working_folder(self._folder, folders)
        working.mkdir(parents=True, exist_ok=True)
        write_files(working, images)
        link_files(working, folders)
        self.last_output = ""  # what `new_output` last gave
        self._log = self._folder / "simulator.log"
        self._log_position = 0
        self._waves = launch.writes_waves
        self._has_answered = False
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(PATIENCE)
        self._reader = self._socket.makefile("rb")
        with theirs, self._log.open("wb") as log:
            try:
                self._process = subprocess.Popen(
                    launch.command,
                    cwd=working,
                    env=environment,
                    stdin=theirs.fileno(),
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C is for the host to handle
                )
            except OSError as error:
                self._hang_up()
                shutil.rmtree(self._folder)
                raise ToolError(f"Cannot run {launch.command[0]}: {error.strerror}.") from error

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    def ask(self, job: object, alive: Callable[[Alive], None] | None = None) -> Any:
        """Send a job and return the bench's answer. If this raises, the process has ended."""
        try:
            self._socket.sendall(pickle.dumps(job))
            while True:
                reply = pickle.load(self._reader)
                self._has_answered = True
                interrupts.check_cancelled()
                if not isinstance(reply, Alive):
                    return reply
                if alive:
                    alive(reply)
        except TimeoutError:
            self._end(grace=0)
            raise ExecutionError(
                f"The simulator gave no answer for {PATIENCE:g} seconds (log: {self._log})."
            ) from None
        except (EOFError, ConnectionError, pickle.UnpicklingError):
            self._end(grace=PATIENCE)
            raise self._death() from None
        except BaseException:  # after Ctrl-C, a late answer would be taken for the next job's
            self.close(grace=2)
            raise

    def take_coverage(self) -> str:
        self.ask(request := TakeCoverage("coverage.dat"))
        return (self._folder / request.path).read_text(encoding="utf-8")

    def new_output(self) -> str:
        """Return what the simulator has printed since the last call."""
        with self._log.open("rb") as log:
            log.seek(self._log_position)
            output = log.read()
        self._log_position += len(output)
        self.last_output = output.decode(errors="replace")
        return self.last_output

    def finish(self) -> str:
        """Let the simulation end of itself, and return what it printed since the last call."""
        self._end(PATIENCE)
        output = self.new_output()
        shutil.rmtree(self._folder)
        return output

    def close(self, grace: float = PATIENCE) -> None:
        """Ends the process, with time to finish its waves. The log of one that died is kept."""
        if self.running:
            self._end(grace if self._waves else 0)
            shutil.rmtree(self._folder)

    def _hang_up(self) -> None:
        self._reader.close()
        self._socket.close()

    def _end(self, grace: float) -> None:
        self._hang_up()
        try:
            self._process.wait(grace)
        except subprocess.TimeoutExpired:
            pass
        finally:
            with suppress(OSError):  # a runner has the simulator as its child
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _death(self) -> BittrueError:
        status = self._process.returncode
        last_words = re.search(r"%Error.*|\S+ Verilog \$finish|(?<=:error: ).*", self.new_output())
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = f"{last_words[0] if last_words else how} (log: {self._log})"
        if self._has_answered:
            return ExecutionError(f"The simulator died: {cause}.")
        return ToolError(f"The simulator did not start: {cause}.")


def python_environment() -> dict[str, str]:
    """Return this process's environment, without the user's own cocotb and pytest settings."""
    theirs = ("COCOTB_", "GPI_", "PYGPI_", "PYTEST_")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(theirs)},
        "BITTRUE_HOST": str(os.getpid()),
        "OPENBLAS_NUM_THREADS": "1",  # a bench multiplies no matrices, and starts sooner
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
        "PYTHONWARNINGS": "ignore",  # cocotbext-axi calls what cocotb 2 deprecates
        "COCOTB_RANDOM_SEED": "0",
        "COCOTB_USER_COVERAGE": "0",
        "COCOTB_REWRITE_ASSERTION_FILES": "",  # saves a second
    }


def cocotb_environment(top: str, module: str) -> dict[str, str]:
    """Return the environment in which a Verilated cocotb program runs the test in `module`."""
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if not libpython:
        raise ToolError(
            "cocotb needs Python's shared library: install libpython, or name it in LIBPYTHON_LOC."
        )
    entry = cocotb_folder() / f"simulator{sysconfig.get_config_var('EXT_SUFFIX')}"
    return python_environment() | {
        "GPI_USERS": f"{libpython};{entry},initialize",
        "PYGPI_PYTHON_BIN": sys.executable,
        "COCOTB_TOPLEVEL": top,
        "COCOTB_TEST_MODULES": module,
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
    }
