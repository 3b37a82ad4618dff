"""jittir with no schedule against every peer, on one core."""

from functools import partial

import pytest

from benchmarks.peers import field, with_jittir
from benchmarks.races import entries, race
from benchmarks.workloads import LARGE, LOOPS

SYMBOLIC = {"jittir: symbolic": partial(with_jittir, dynamic=True)}
WHOLE_IN_QUICK = ("pad_const", "tile_pack", "transpose", "blur", "invariant_flags")
"""On the others, a quick run checks only jittir, since it is the peers' compilers that take the time."""


def against_all(table, name, workload, more):
    peers = [] if name in WHOLE_IN_QUICK else [peer for peer in field(workload) if peer != "jittir"]
    return race(table, name, workload, field(workload) | more, 1.5, in_quick=name != "pad_huge", slow=peers)


RACES = [
    *[against_all("peers", name, workload, SYMBOLIC) for name, workload in LARGE.items()],
    *[against_all("loops", name, workload, {}) for name, workload in LOOPS.items()],
]


@pytest.mark.parametrize("entry", entries(RACES))
def test_peers(record, entry):
    record(entry)
