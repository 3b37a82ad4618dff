"""The passes, each callable alone: `jittir.passes.partition(func, partition_const_loops=False)`."""

from jittir.passes.pipeline import PIPELINE

_by_name = {step.name: step for step in PIPELINE}

normalize = _by_name["normalize"]
fuse = _by_name["fuse"]
blocks_to_opaque = _by_name["blocks_to_opaque"]
simplify = _by_name["simplify"]
split_divisions = _by_name["split_divisions"]
arrange_loops = _by_name["arrange_loops"]
mark_likely = _by_name["mark_likely"]
partition = _by_name["partition"]
remove_likely = _by_name["remove_likely"]
hoist = _by_name["hoist"]
check_bounds = _by_name["check_bounds"]
merge_loops = _by_name["merge_loops"]
vectorize = _by_name["vectorize"]

__all__ = [
    "arrange_loops",
    "blocks_to_opaque",
    "check_bounds",
    "fuse",
    "hoist",
    "mark_likely",
    "merge_loops",
    "normalize",
    "partition",
    "remove_likely",
    "simplify",
    "split_divisions",
    "vectorize",
]
