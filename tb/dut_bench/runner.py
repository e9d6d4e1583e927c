"""Build or start a simulation through cocotb's runner, in a process of its own."""

import pickle
import sys
from pathlib import Path

from cocotb_tools.runner import get_runner

if __name__ == "__main__":
    name, steps = pickle.loads(Path(sys.argv[1]).read_bytes())
    try:
        if sys.argv[2] == "build":
            get_runner(name).build(**steps["build"])
        else:
            get_runner(name).test(**steps["test"], test_dir=Path.cwd())
    except Exception as error:  # the tool has already said why
        sys.exit(str(error))
