"""Halide on the chains of stages. Each stored stage slides down the image a row at a time, in vectors."""

from functools import reduce
from operator import add

import halide as hl

from benchmarks.peers.halide_schedules import compiled
from benchmarks.pipelines import HARRIS_K

_EDGES = hl.BoundaryConditions


def contender(case):
    return compiled(case, case.out, _define)


def _define(case, y, x):
    i, j, c = map(hl.Var, "ijc")
    lanes, constants = hl.get_host_target().natural_vector_size(hl.Float(32)), case.workload.constants

    def stored(value, axes=(j, i)):
        stage = hl.Func()
        stage[axes] = value
        stage.store_root().compute_at(y, i).vectorize(j, lanes)
        return stage

    def filtered(at, weights):
        terms = [at(k - len(weights) // 2) * hl.f32(float(w)) for k, w in enumerate(weights) if w]
        return reduce(add, terms)

    def separable(source, down, across):
        return filtered(lambda q: filtered(lambda p: source(j + q, i + p), down), across)

    mirrored = _EDGES.mirror_interior(x)
    match case.workload.kind:
        case "gaussian":
            rows = stored(filtered(lambda p: mirrored[j, i + p], constants["weights"]))
            y[j, i] = filtered(lambda q: rows[j + q, i], constants["weights"])
        case "harris":
            smooth, slope, flat = (1, 2, 1), (-1, 0, 1), (1, 1, 1)
            # A border on a stored stage would stop it from sliding. A slope changes its sign in a mirror.
            dx, dy = (
                stored(hl.select((at >= 0) & (at < extent), hl.likely(value), -value))
                for at, extent, value in (
                    (j, case.x.shape[1], separable(lambda *at: mirrored[at], smooth, slope) / 12),
                    (i, case.x.shape[0], separable(lambda *at: mirrored[at], slope, smooth) / 12),
                )
            )
            xx, xy, yy = (
                separable(lambda *at, a=a, b=b: a[at] * b[at], flat, flat)
                for a, b in ((dx, dx), (dx, dy), (dy, dy))
            )
            y[j, i] = xx * yy - xy * xy - hl.f32(HARRIS_K) * (xx + yy) * (xx + yy)
        case "diffusion":
            # The stencil is symmetric, so mirroring the input once repeats the edge in every step.
            old = _EDGES.mirror_image(x)
            for left in reversed(range(constants["steps"])):
                value = (old[j - 1, i] + old[j + 1, i] + old[j, i - 1] + old[j, i + 1]) * hl.f32(0.25)
                old = stored(value) if left else None
            y[j, i] = value
        case "softmax":
            classes = range(len(case.x))
            top = stored(reduce(hl.max, [x[j, i, k] for k in classes]))
            powers = stored(hl.exp(x[j, i, c] - top[j, i]), (j, i, c))
            y[j, i, c] = powers[j, i, c] / stored(reduce(add, [powers[j, i, k] for k in classes]))[j, i]
            y.reorder(j, c, i)
    y.vectorize(j, lanes)
