"""Compiles each workload once in this fresh process, and prints the seconds as JSON.

    python -m benchmarks.cold_compile jittir,JAX pad_const,blur

A time runs from the Python function to machine code. Imports are left out, by compiling something else first.
"""

import json
import sys
import time

import numpy as np

import jittir
from benchmarks.programs import program
from benchmarks.workloads import LARGE, Workload


def with_jittir(workload, x):
    jittir.jit(program(workload), cache=False, threads=1).kernel(x)


def with_jax(workload, x):
    import jax

    jax.jit(workload.source(jax.numpy)).lower(jax.ShapeDtypeStruct(x.shape, x.dtype)).compile()


def warm_up(xp, x):
    return x[::-1] * np.float32(2)


def main(compilers, names):
    seconds = {}
    for name, workload in {"": Workload(warm_up, (64,)), **{name: LARGE[name] for name in names}}.items():
        x = np.empty(workload.shape, workload.dtype)
        for compiler in compilers:
            start = time.perf_counter()
            {"jittir": with_jittir, "JAX": with_jax}[compiler](workload, x)
            seconds.setdefault(name, {})[compiler] = time.perf_counter() - start
    print(json.dumps({name: seconds[name] for name in names}))


if __name__ == "__main__":
    main(*[argument.split(",") for argument in sys.argv[1:]])
