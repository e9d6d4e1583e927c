"""Runs a Python module on one core, with the interpreters compiled for AVX2 alone.

It changes what llvmlite reports of the host, so that it works for the previous release too.
"""

import os
import runpy
import sys

from llvmlite import binding as llvm

if not llvm.get_host_cpu_features().get("avx2"):
    sys.exit("this benchmark needs a processor with AVX2")
llvm.get_host_cpu_name = lambda: "x86-64-v3"
llvm.get_host_cpu_features = llvm.FeatureMap
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.cpu_count = lambda: 1
sys.path.insert(0, "")  # the release runs with PYTHONSAFEPATH
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__")
