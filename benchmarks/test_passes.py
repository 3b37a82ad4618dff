"""What each pass buys: the rows of `kernel.bench`, on kernels that give the passes work."""

from functools import partial

import pytest

from benchmarks.programs import lowered
from benchmarks.races import MEMCPY, Outcome, Race, check, entries
from benchmarks.workloads import LARGE, LOOPS, Case
from jittir.harness import bench_kernel
from jittir.harness.estimates import MIN_ROUNDS
from jittir.harness.trials import TRIALS
from jittir.kernel import Kernel

# Small enough for the caches, where the cost of a condition is not hidden behind memory.
WORKLOADS = {
    "pad_const": LARGE["pad_const"].sized(253, 253),
    "pad_reflect": LARGE["pad_reflect"].sized(240, 320, 3),
    "tile_pack": LARGE["tile_pack"].sized(100_003),
    "tile_chain": LARGE["tile_chain"].sized(100_003),
    "untile_crop": LARGE["untile_crop"].sized(4, 4, 64, 64),
    "blur": LARGE["blur"].sized(240, 320),
    **LOOPS,
    "convolution": LOOPS["convolution"].sized(160, 160),
}
FACTS = (
    "llvm_ran",
    "compile_seconds",
    "code_bytes",
    "loop_bodies",
    "conditions_per_element",
    "conditions_exact",
    "same_code_as",
)


def run(workload, selected, quick):
    case = Case(workload)
    func, options, arguments = lowered(case, threads=1)
    # The harness checks the variants against each other, and this ties them to numpy.
    Kernel(func, options)(*arguments)
    check(case, case.out, exact=True)
    result = bench_kernel(
        func, options, arguments, seconds=1.5, rounds=MIN_ROUNDS if quick else None, quiet=True
    )
    shared = {
        "bytes": result.traffic_bytes,
        "shape": list(workload.shape),
    }
    rows = {row.label: Outcome(row.samples, shared | {f: getattr(row, f) for f in FACTS}) for row in result}
    return rows | {MEMCPY: Outcome(result.memcpy_samples, shared)}


RACES = [
    Race(
        "passes",
        name,
        [*[trial.label for trial in TRIALS], MEMCPY],
        partial(run, workload),
        in_quick=name in ("pad_const", "ragged_split", "invariant_flags"),
    )
    for name, workload in WORKLOADS.items()
]


@pytest.mark.parametrize("entry", entries(RACES))
def test_passes(record, entry):
    record(entry)
