"""Runs the benchmarks named on the command line, or all of them. Exits 1 if a goal is missed.

A benchmark is a file `bench_<name>.py` here with a function `measure()` that yields Figures.
"""

import argparse
import importlib
import sys
from pathlib import Path


def main() -> int:
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(known)}")
    met = True
    for name in names:
        benchmark = importlib.import_module(f"bench_{name}")
        print(f"{name}: {benchmark.__doc__}", flush=True)
        for figure in benchmark.measure():
            print(figure, flush=True)
            met &= figure.met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
