"""TVM's schedule primitives, applied to a few operators. Each function here edits a `Schedule`."""

import tvm
from tvm import te
from tvm.topi import nn

from tests.tvm_oracle.operators import Variant, like, prim_func


def _padded(x):
    padded = nn.pad(x, [0, 0, 1, 2], [0, 0, 2, 1], 3, name="first")
    return te.compute(padded.shape, lambda *i: padded[i] * 2 + 1, name="last")


def _stencil(x):
    padded = nn.pad(x, [0, 0, 1, 1], [0, 0, 1, 1], name="first")
    r, s = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, 3), "s")
    return te.compute(x.shape, lambda n, c, i, j: te.sum(padded[n, c, i + r, j + s], [r, s]), name="last")


def _product(x):
    weights, k = like(x, x.shape[3], 12), te.reduce_axis((0, x.shape[3]), "k")
    shape = (*x.shape[:3], 12)
    return te.compute(shape, lambda n, c, i, j: te.sum(x[n, c, i, k] * weights[k, j], k), name="last")


def split(s):
    s.split(s.get_loops("first")[3], [None, 4])
    s.split(s.get_loops("last")[2], [2, None, 2])


def fuse(s):
    s.fuse(*s.get_loops("first"))
    s.split(s.fuse(*s.get_loops("last")[1:4]), [None, 7])


def tile(s):
    _, _, i, j, *_ = s.get_loops("last")
    (i0, i1), (j0, j1) = s.split(i, [None, 4]), s.split(j, [None, 8])
    s.reorder(j0, i0, j1, i1)


def vectorize(s):
    for block in ("first", "last"):
        s.vectorize(s.split(s.get_loops(block)[3], [None, 4])[1])


def vectorize_across_rows(s):
    n, c, i, j = s.get_loops("last")
    s.reorder(n, i, j, c)
    s.vectorize(c)


def parallel(s):
    s.parallel(s.fuse(*s.get_loops("last")[:3]))


def unroll(s):
    s.unroll(s.split(s.get_loops("last")[-1], [None, 3])[1])
    s.annotate(s.get_loops("last")[0], "pragma_auto_unroll_max_step", 16)


def cache_read(s):
    s.compute_at(s.cache_read("last", 0, "local"), s.get_loops("last")[2])


def cache_write(s):
    outer, _ = s.split(s.get_loops("last")[3], [None, 5])
    s.reverse_compute_at(s.cache_write("last", 0, "local"), outer)


def compute_at(s):
    s.compute_at("first", s.split(s.get_loops("last")[2], [None, 4])[0])


def compute_inline(s):
    s.compute_inline("first")


def storage_align(s):
    s.compute_at("first", s.get_loops("last")[1])
    s.storage_align("first", 0, 2, 16, 1)


def rfactor(s):
    s.rfactor(s.split(s.get_loops("last")[-1], [None, 2])[1], 0)


def blockize(s):
    s.blockize(s.split(s.get_loops("last")[1], [None, 2])[1])


def decompose_reduction(s):
    s.decompose_reduction("last", s.get_loops("last")[2])


def decompose_padding(s):
    s.decompose_padding("first", s.get_loops("first")[1])


def _in_fours(n, c, i, j):
    return n, c, j // 4, i, j % 4


def _pad_layout(s, block, buffer):
    zero = te.const(0, s.mod["main"].params[-1 if block == "last" else 0].dtype)
    s.transform_layout(block, buffer, _in_fours, pad_value=zero)


def padded_output_layout(s):
    _pad_layout(s, "last", ("write", 0))


def padded_temporary_layout(s):
    _pad_layout(s, "first", ("write", 0))


def padded_input_layout(s):
    _pad_layout(s, "first", ("read", 0))


def register_tile(s):
    n, c, i, j, k = s.get_loops("last")
    (i0, i1), (j0, j1) = s.split(i, [None, 2]), s.split(j, [None, 4])
    s.reorder(i0, j0, k, i1, j1)
    s.reverse_compute_at(s.cache_write("last", 0, "local"), j0)
    s.parallel(s.fuse(n, c))
    s.unroll(i1)
    s.vectorize(j1)
    s.decompose_reduction("last", k)


_ANYWHERE = [tile, parallel, unroll, cache_read, cache_write, blockize]
_TWO_STAGES = [split, fuse, vectorize, compute_at, compute_inline, storage_align, decompose_padding]
_LAYOUTS = [padded_output_layout, padded_temporary_layout, padded_input_layout]
SCHEDULES = {
    f"{operator.__name__[1:]}-{step.__name__}": (operator, step)
    for operator, steps in [
        (_padded, [*_ANYWHERE, *_TWO_STAGES, *_LAYOUTS, vectorize_across_rows]),
        (_stencil, [*_ANYWHERE, *_TWO_STAGES, padded_temporary_layout, rfactor, decompose_reduction]),
        (_product, [*_ANYWHERE, rfactor, decompose_reduction, register_tile]),
    ]
    for step in steps
}


def scheduled(name, variant=Variant(), **options):  # noqa: B008
    operator, step = SCHEDULES[name]
    schedule = tvm.s_tir.Schedule(prim_func(operator, variant, **options))
    step(schedule)
    return schedule.mod


def variants(name):
    # TVM proves too little about symbolic sizes to pad a layout or to lower a register tile.
    kinds = [False] if name.endswith(("layout", "register_tile")) else [False, True]
    dtypes = ["float32", "float64", "int32", "uint8"]
    return [Variant(d, size, symbolic) for d in dtypes for size in ("int32", "int64") for symbolic in kinds]
