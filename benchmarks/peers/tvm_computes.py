"""One fused compute for each workload: as TVM builds it by default, and scheduled and partitioned."""

from functools import reduce
from itertools import product
from operator import add

import tvm
from tvm import te, tirx

from benchmarks.workloads import BAR, GREY, HALO, MARGIN, NINTH, PANEL, PATCH, TILE, TO_UNIT
from jittir.codegen.target import resolve_target
from jittir.harness.timing import Contender


def default(case):
    return _built(case, _schedule(case, lambda condition: condition), partition=False)


def scheduled(case):
    schedule = _schedule(case, tirx.likely)
    loops = schedule.get_loops(schedule.get_sblock("y"))
    match case.workload.kind:
        case "transpose":
            (down, i), (across, j) = (schedule.split(loop, [None, 8]) for loop in loops)
            schedule.reorder(down, across, i, j)
            schedule.unroll(i)
            schedule.vectorize(j)
        case "patchify":
            schedule.split(loops[-1], [PATCH, PATCH, case.x.shape[1]])
        case "untile_crop":
            schedule.split(loops[-1], [None, case.x.shape[-1]])
    return _built(case, schedule, partition=True)


def _schedule(case, hint):
    x = te.placeholder(case.x.shape, case.workload.dtype)
    y = te.compute(case.out.shape, _element(case, x, hint), name="y")
    return tvm.s_tir.Schedule(te.create_prim_func([x, y]))


def _built(case, schedule, partition):
    host = tvm.target.Target({"kind": "llvm", "mcpu": resolve_target().cpu})
    with tvm.transform.PassContext(config={"s_tir.LoopPartition": {"partition_const_loop": partition}}):
        function = tvm.compile(schedule.mod, target=host).jit()["main"]
    return Contender(function, (tvm.runtime.from_dlpack(case.x), tvm.runtime.from_dlpack(case.out)))


def _element(case, x, hint):
    """A function from the output's indices to its value."""
    shape = case.x.shape

    def bounded(*indices, low=(), high=(), outside=0):
        """`low` and `high` are the axes that can be left on that side."""
        tests = [indices[axis] >= 0 for axis in low] + [indices[axis] < shape[axis] for axis in high]
        return tirx.if_then_else(tirx.all(*map(hint, tests)), x[indices], tirx.const(outside, x.dtype))

    def mirrored(i, axis):
        beyond = tirx.if_then_else(hint(i < shape[axis]), i, 2 * shape[axis] - 2 - i)
        return tirx.if_then_else(hint(i >= 0), beyond, -i)

    def clamped(i, axis):
        return te.max(te.min(i, shape[axis] - 1), 0)

    def times(value, factor):
        return value.astype("float32") * tirx.const(float(factor), "float32")

    def pad(i, j):
        border = (len(case.out) - len(case.x)) // 2
        return bounded(i - border, j - border, low=(0, 1), high=(0, 1))

    def tile_pack(row, j):
        return tirx.if_then_else(tirx.all(hint(j < 7), hint(7 * row + j < shape[0])), x[7 * row + j], 0.0)

    def patchify(n, patch, k):
        channels, across = shape[1], shape[3] // PATCH
        i, j = k // (channels * PATCH), k // channels % PATCH
        return x[n, k % channels, patch // across * PATCH + i, patch % across * PATCH + j]

    def blur(i, j):
        taps = [x[clamped(i + p, 0), clamped(j + q, 1)] for p, q in product((-1, 0, 1), repeat=2)]
        return times(reduce(add, taps), NINTH)

    return {
        "pad": pad,
        "pad_planes": lambda n, c, i, j: bounded(n, c, i - 1, j - 1, low=(2, 3), high=(2, 3)),
        "reflect": lambda i, j, c: x[mirrored(i - MARGIN, 0), mirrored(j - MARGIN, 1), c],
        "tile_pack": tile_pack,
        "tile_chain": lambda i: times(x[i], 2),
        "nchw8c": lambda n, group, i, j, lane: bounded(n, 8 * group + lane, i, j, high=[1]),
        "transpose": lambda i, j: x[j, i],
        "letterbox": lambda c, i, j: times(bounded(i - BAR, j, c, low=[0], high=[0], outside=GREY), TO_UNIT),
        "patchify": patchify,
        "gemm_pack": lambda panel, k, i: bounded(panel * PANEL + i, k, high=[0]),
        "untile_crop": lambda i, j: x[i // shape[2], j // shape[3], i % shape[2], j % shape[3]],
        "halo_tiles": lambda r, c, i, j: x[
            mirrored(r * TILE + i - HALO, 0), mirrored(c * TILE + j - HALO, 1)
        ],
        "blur": blur,
    }[case.workload.kind]
