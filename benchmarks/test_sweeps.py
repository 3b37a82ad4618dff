"""One thing varied at a time: the size, the share of border, and the number of threads."""

import os
from dataclasses import replace
from functools import partial
from math import isqrt

import pytest

from benchmarks.peers import field, with_jittir
from benchmarks.pipelines import CHAINS
from benchmarks.races import entries, race
from benchmarks.workloads import LARGE

PAD, CHAIN = LARGE["pad_const"], LARGE["tile_chain"]
UNPARTITIONED = {"jittir: partition off": partial(with_jittir, partition=False)}


def sizes():
    for side in (32, 64, 128, 256, 512, 1024, 2048, 4096):
        workload = PAD.sized(side - 5, side - 5)
        entrants = field(workload, "numpy", "numba") | UNPARTITIONED
        yield race("size", f"{side + 1}x{side + 1}", workload, entrants, 0.3, in_quick=side == 32)


def chains():
    for count in (25, *[10**power for power in range(3, 9)]):
        workload = CHAIN.sized(count)
        entrants = field(workload, "numpy", "numba")
        yield race("chain", f"{count:_}", workload, entrants, 0.3, in_quick=count == 1000)


def borders(side=256):
    for border in (1, 4, 16, 32, 64, 112):
        inner = side - 2 * border
        workload = replace(PAD.sized(inner, inner), constants={"border": border})
        entrants = field(workload, "numpy", "numba") | UNPARTITIONED
        yield race("border", f"{1 - (inner / side) ** 2:.0%}", workload, entrants, 0.3, in_quick=border == 64)


def cache_resident():
    for kilobytes in (16, 64, 256):
        floats = kilobytes * 256
        side, pixels = isqrt(floats), isqrt(floats * 4 // 3)
        shapes = {
            "pad_const": (side - 5, side - 5),
            "pad_reflect": (pixels - 32, pixels - 32, 3),
            "tile_pack": (floats * 7 // 8 - 3,),
            "transpose": (side, side),
            "letterbox": (floats // (3 * side) - 16, side, 3),
            "blur": (side, side),
        }
        for name, shape in shapes.items():
            workload = LARGE[name].sized(*shape)
            entrants = field(workload, "numpy", "numba")
            yield race("cache", f"{name} {kilobytes} KiB", workload, entrants, 0.2, in_quick=False)


def on_two_threads(case):
    if (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) < 2:
        pytest.skip("there is only one CPU")
    return with_jittir(case, threads=2)


def threads():
    entrants = {"jittir": with_jittir, "jittir: 2 threads": on_two_threads}
    small = {f"pad {side + 6}x{side + 6}": PAD.sized(side, side) for side in (27, 123, 251, 507, 715)}
    for name, workload in (LARGE | CHAINS | small).items():
        yield race(
            "threads", name, workload, entrants, 0.3, copy=False, in_quick=name == "blur", one_core=False
        )


@pytest.mark.parametrize("entry", entries(sizes()))
def test_size(record, entry):
    record(entry)


@pytest.mark.parametrize("entry", entries(chains()))
def test_chain(record, entry):
    record(entry)


@pytest.mark.parametrize("entry", entries(borders()))
def test_border(record, entry):
    record(entry)


@pytest.mark.parametrize("entry", entries(cache_resident()))
def test_cache_resident(record, entry):
    record(entry)


@pytest.mark.parametrize("entry", entries(threads()))
def test_threads(record, entry):
    record(entry)
