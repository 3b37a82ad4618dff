"""The workloads that reach jittir as loops, and the one way to compile any workload."""

import numpy as np

import jittir
from jittir import tir as T
from jittir.options import Options


def ragged_split(n):
    @T.prim_func
    def ragged_split(x: T.Buffer((n,), "float32"), y: T.Buffer((n,), "float32")):
        for outer, inner in T.grid((n + 31) // 32, 32):
            if outer * 32 + inner < n:
                y[outer * 32 + inner] = x[outer * 32 + inner] * T.float32(2)

    return ragged_split


def convolve(h, w):
    @T.prim_func
    def convolve(
        x: T.Buffer((h, w), "float32"), k: T.Buffer((5, 5), "float32"), y: T.Buffer((h, w), "float32")
    ):
        padded = T.alloc_buffer((h + 4, w + 4), "float32")
        for i, j in T.grid(h + 4, w + 4):
            padded[i, j] = T.if_then_else(2 <= i < h + 2 and 2 <= j < w + 2, x[i - 2, j - 2], T.float32(0))
        for i, j, p, q in T.grid(h, w, 5, 5):
            with T.block("convolve"):
                vi, vj, vp, vq = T.axis.remap("SSRR", [i, j, p, q])
                with T.init():
                    y[vi, vj] = T.float32(0)
                y[vi, vj] += padded[vi + vp, vj + vq] * k[vp, vq]

    return convolve


def flagged(n):
    @T.prim_func
    def flagged(
        x: T.Buffer((n,), "float32"),
        scale: T.int32,
        shift: T.int32,
        clip: T.int32,
        y: T.Buffer((n,), "float32"),
    ):
        for i in range(n):
            scaled = T.if_then_else(scale > 0, x[i] * T.float32(3), x[i])
            shifted = T.if_then_else(shift > 0, scaled + T.float32(1), scaled)
            y[i] = T.if_then_else(clip > 0, T.max(shifted, T.float32(0)), shifted)

    return flagged


def blocked_chain(c, h, w):
    """Each layer packs its channels in eights, convolves and unpacks, as a library's kernel would."""
    groups = -(-c // 8)

    @T.prim_func
    def layer(
        x: T.Buffer((c, h, w), "float32"),
        k: T.Buffer((c, 3, 3), "float32"),
        y: T.Buffer((c, h, w), "float32"),
    ):
        image = T.alloc_buffer((groups, h + 2, w + 2, 8), "float32")
        taps = T.alloc_buffer((groups, 3, 3, 8), "float32")
        total = T.alloc_buffer((groups, h, w, 8), "float32")
        for g, i, j, lane in T.grid(groups, h + 2, w + 2, 8):
            is_real = g * 8 + lane < c and 0 < i <= h and 0 < j <= w
            image[g, i, j, lane] = T.if_then_else(is_real, x[g * 8 + lane, i - 1, j - 1], T.float32(0))
        for g, p, q, lane in T.grid(groups, 3, 3, 8):
            taps[g, p, q, lane] = T.if_then_else(g * 8 + lane < c, k[g * 8 + lane, p, q], T.float32(0))
        for g, i, j, p, q, lane in T.grid(groups, h, w, 3, 3, 8):
            with T.block("convolve"):
                vg, vi, vj, vp, vq, vl = T.axis.remap("SSSRRS", [g, i, j, p, q, lane])
                with T.init():
                    total[vg, vi, vj, vl] = T.float32(0)
                total[vg, vi, vj, vl] += image[vg, vi + vp, vj + vq, vl] * taps[vg, vp, vq, vl]
        for channel, i, j in T.grid(c, h, w):
            y[channel, i, j] = total[channel // 8, i, j, channel % 8]

    kernel = jittir.compile(layer, cache=False)

    def blocked_chain(x, weights):
        for taps in weights:
            x = kernel(x, taps)
        return x

    return blocked_chain


def program(workload):
    """A PrimFunc, or a Python function to trace."""
    written_as_loops = {f.__name__: f for f in (ragged_split, convolve, flagged, blocked_chain)}
    if workload.kind in written_as_loops:
        return written_as_loops[workload.kind](*workload.shape)
    source = workload.source(np)
    return lambda x: source(x)


def lowered(case, **options):
    """The PrimFunc, the options and every argument."""
    source = program(case.workload)
    if isinstance(source, jittir.PrimFunc):
        return source, Options().updated(**options), [*case.inputs, case.out]
    return jittir.jit(source, **options)._lowering(*case.inputs, out=case.out)
