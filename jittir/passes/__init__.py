"""The passes, each callable alone: `jittir.passes.partition(func, partition_const_loops=False)`."""

from jittir.passes.pipeline import PIPELINE

_by_name = {step.name: step for step in PIPELINE}

normalize = _by_name["normalize"]
hoist_layout = _by_name["hoist_layout"]
fuse = _by_name["fuse"]
blocks_to_opaque = _by_name["blocks_to_opaque"]
simplify = _by_name["simplify"]
shrink_temporaries = _by_name["shrink_temporaries"]
share_storage = _by_name["share_storage"]
name_offsets = _by_name["name_offsets"]
split_divisions = _by_name["split_divisions"]
arrange_loops = _by_name["arrange_loops"]
mark_likely = _by_name["mark_likely"]
partition = _by_name["partition"]
remove_likely = _by_name["remove_likely"]
hoist = _by_name["hoist"]
check_bounds = _by_name["check_bounds"]
merge_loops = _by_name["merge_loops"]
vectorize = _by_name["vectorize"]
parallelize = _by_name["parallelize"]

__all__ = [
    "arrange_loops",
    "blocks_to_opaque",
    "check_bounds",
    "fuse",
    "hoist",
    "hoist_layout",
    "mark_likely",
    "merge_loops",
    "name_offsets",
    "normalize",
    "parallelize",
    "partition",
    "remove_likely",
    "share_storage",
    "shrink_temporaries",
    "simplify",
    "split_divisions",
    "vectorize",
]
