"""One simulator process: starting it, talking to it, and noticing when it is gone."""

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
from pathlib import Path

import find_libpython

from bittrue.errors import BittrueError, ExecutionError, ToolError
from bittrue.tb.dut.design import link_files, working_folder
from bittrue.tb.messages import Alive, Fault, Job, Reply, Run, TakeCoverage
from bittrue.tb.sources import HARNESS_TOP, write_files
from bittrue.tb.verilator.build import cocotb_folder
from bittrue.tb.verilator.toolchain import random_start

PATIENCE = 60.0  # seconds of silence; a working bench speaks every second


class SimulatorProcess:
    def __init__(
        self,
        executable: Path,
        images: Mapping[str, str],
        seed: int,
        waves: Path | None,
        folders: Sequence[Path] = (),
    ) -> None:
        environment = _cocotb_environment()
        self._folder = Path(tempfile.mkdtemp(prefix="bittrue-"))
        environment["COCOTB_RESULTS_FILE"] = str(self._folder / "results.xml")
        working = working_folder(self._folder, folders)
        working.mkdir(parents=True, exist_ok=True)
        write_files(working, images)
        link_files(working, folders)
        self._log = self._folder / "simulator.log"
        self._log_position = 0
        self._waves = waves
        self._has_answered = False
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(PATIENCE)
        self._reader = self._socket.makefile("rb")
        with theirs, self._log.open("wb") as log:
            command: list[str | Path] = [executable, f"+host={theirs.fileno()}"]
            command += random_start(seed)
            command += ["--trace", "--trace-file", waves] if waves else []
            try:
                self._process = subprocess.Popen(
                    command,
                    cwd=working,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,  # Ctrl-C is for the host to handle
                )
            except OSError as error:
                self._hang_up()
                shutil.rmtree(self._folder)
                raise ToolError(f"Cannot run {executable}: {error.strerror}.") from error

    @property
    def running(self) -> bool:
        return self._process.returncode is None

    def ask(
        self, job: Job | TakeCoverage, alive: Callable[[Alive], None] | None = None
    ) -> list[Run] | Fault:
        """The bench's answer. If this raises, the process has ended."""
        try:
            self._socket.sendall(pickle.dumps(job))
            while True:
                reply: Reply = pickle.load(self._reader)
                self._has_answered = True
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
        except BaseException:  # Ctrl-C: the answer would be taken for the next job's
            self.close(grace=2)
            raise

    def take_coverage(self) -> str:
        self.ask(request := TakeCoverage("coverage.dat"))
        return (self._folder / request.path).read_text(encoding="utf-8")

    def new_output(self) -> str:
        """What the simulator printed since the last call."""
        with self._log.open("rb") as log:
            log.seek(self._log_position)
            output = log.read()
        self._log_position += len(output)
        return output.decode(errors="replace")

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
            self._process.kill()
            self._process.wait()

    def _death(self) -> BittrueError:
        status = self._process.returncode
        last_words = re.search(r"%Error.*|\S+ Verilog \$finish", self.new_output())
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        cause = f"{last_words[0] if last_words else how} (log: {self._log})"
        if self._has_answered:
            return ExecutionError(f"The simulator died: {cause}.")
        return ToolError(f"The simulator did not start: {cause}.")


def _cocotb_environment() -> dict[str, str]:
    """Ours, less whatever the user has set for benches of their own."""
    libpython = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if not libpython:
        raise ToolError(
            "cocotb needs Python's shared library: install libpython, or name it in LIBPYTHON_LOC."
        )
    entry = cocotb_folder() / f"simulator{sysconfig.get_config_var('EXT_SUFFIX')}"
    theirs = ("COCOTB_", "GPI_", "PYGPI_")
    return {
        **{name: value for name, value in os.environ.items() if not name.startswith(theirs)},
        "GPI_USERS": f"{libpython};{entry},initialize",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
        "PYTHONWARNINGS": "ignore",  # cocotbext-axi calls what cocotb 2 deprecates
        "COCOTB_TOPLEVEL": HARNESS_TOP,
        "COCOTB_TEST_MODULES": "bittrue.tb.bench.server",
        "COCOTB_RANDOM_SEED": "0",
        "COCOTB_USER_COVERAGE": "0",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
        "COCOTB_REWRITE_ASSERTION_FILES": "",  # saves a second
    }
