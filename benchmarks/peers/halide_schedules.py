"""Halide, scheduled for each workload, with constant bounds and strides. Its axes go innermost first."""

from functools import reduce
from itertools import product
from operator import add

import halide as hl

from benchmarks.workloads import BAR, GREY, HALO, MARGIN, NINTH, PANEL, PATCH, TILE, TO_UNIT
from jittir.harness.timing import Contender

_EDGES = hl.BoundaryConditions


def contender(case):
    out = case.out
    if case.workload.kind == "patchify":
        batch, channels, h, w = case.x.shape
        out = out.reshape(batch, h // PATCH, w // PATCH, PATCH, PATCH, channels)
    return compiled(case, out, _define)


def compiled(case, out, define):
    arrays = case.inputs
    images = [hl.ImageParam(hl.Buffer(array).type(), array.ndim) for array in arrays]
    y = hl.Func("y")
    define(case, y, *images)
    for parameter, array in zip((*images, y.output_buffer()), (*arrays, out), strict=True):
        for axis, (extent, stride) in enumerate(zip(array.shape[::-1], array.strides[::-1], strict=True)):
            parameter.dim(axis).set_bounds(0, extent).set_stride(stride // array.itemsize)
    for variable, extent in zip(y.args(), out.shape[::-1], strict=True):
        y.bound(variable, 0, extent)
    return Contender(y.compile_to_callable(images), tuple(hl.Buffer(array) for array in (*arrays, out)))


def _define(case, y, x, weights=None):
    n, down, across, i, j, c, inner_i, inner_j = map(hl.Var, ["n", "down", "across", *"ijcpq"])
    lanes = hl.get_host_target().natural_vector_size(hl.Buffer(case.out).type())
    zero_padded = _EDGES.constant_exterior(x, 0)
    match case.workload.kind:
        case "pad":
            border = (len(case.out) - len(case.x)) // 2
            y[j, i] = zero_padded[j - border, i - border]
            y.vectorize(j, lanes)
        case "pad_planes":
            y[j, i, c, n] = zero_padded[j - 1, i - 1, c, n]
            y.vectorize(j, 8).unroll(j)
        case "reflect":
            y[c, j, i] = _EDGES.mirror_interior(x)[c, j - MARGIN, i - MARGIN]
            y.unroll(c).vectorize(j, 16)
        case "tile_pack":
            y[j, i] = hl.select(j < 7, zero_padded[7 * i + j], hl.f32(0))
            y.vectorize(j)
        case "tile_chain":
            y[i] = 2 * x[i]
            y.vectorize(i, lanes)
        case "nchw8c":
            y[c, j, i, down, n] = zero_padded[j, i, 8 * down + c, n]
            y.unroll(c).vectorize(j, 8)
        case "transpose":
            # A block is loaded by rows and turned in registers, by way of two staging copies.
            y[j, i] = x[i, j]
            y.tile(j, i, inner_j, inner_i, 8, 8).vectorize(inner_j).unroll(inner_i)
            loaded = x.in_(y)
            turned = loaded.in_(y).reorder_storage(hl._1, hl._0)
            for stage in (loaded, turned):
                stage.compute_at(y, j).vectorize(hl._0).unroll(hl._1)
        case "letterbox":
            y[j, i, c] = hl.f32(_EDGES.constant_exterior(x, hl.u8(GREY))[c, j, i - BAR]) * hl.f32(
                float(TO_UNIT)
            )
            y.reorder(c, j, i).unroll(c).vectorize(j, 32)
        case "patchify":
            y[c, j, i, across, down, n] = x[across * PATCH + j, down * PATCH + i, c, n]
            y.unroll(c).vectorize(j, 8).unroll(j)
        case "gemm_pack":
            y[i, j, down] = zero_padded[j, down * PANEL + i]
            y.unroll(i).vectorize(j, 8)
        case "untile_crop":
            (h, w), guarded = case.x.shape[2:], hl.TailStrategy.GuardWithIf
            y[j, i] = x[j % w, i % h, j // w, i // h]
            y.split(j, across, inner_j, w, guarded).vectorize(inner_j, lanes, guarded)
        case "halo_tiles":
            y[j, i, across, down] = _EDGES.mirror_interior(x)[
                across * TILE + j - HALO, down * TILE + i - HALO
            ]
            y.vectorize(j, lanes)
        case "blur":
            clamped = _EDGES.repeat_edge(x)
            taps = [clamped[j + q, i + p] for p, q in product((-1, 0, 1), repeat=2)]
            y[j, i] = reduce(add, taps) * hl.f32(float(NINTH))
            y.vectorize(j, lanes)
        case "convolve":
            taps = [zero_padded[j + q - 2, i + p - 2] * weights[q, p] for p, q in product(range(5), repeat=2)]
            y[j, i] = reduce(add, taps)
            y.vectorize(j, lanes)
