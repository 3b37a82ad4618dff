"""Resizing by its definition in float64, and random jobs of a resize between flips, crops and pads."""

import math
import random

import numpy as np
import pytest

import jittir
from tests.support.fuzzing import ROUNDS
from tests.support.memory import guarded
from tests.support.settings import random_setting, real_setting, running_under

QUICK = {} if ROUNDS > 1 else {"vectorize": False, "partition": False, "llvm_opt": False}
"""Options for tests of arithmetic, which compile several times as fast. `check_resize` covers the vectors."""

KERNELS = {
    "linear": (lambda x: np.maximum(1 - x, 0), 1),
    "cubic": (
        lambda x: np.where(x < 1, 1.5 * x**3 - 2.5 * x**2 + 1, -0.5 * x**3 + 2.5 * x**2 - 4 * x + 2),
        2,
    ),
    "lanczos": (lambda x: np.sinc(x) * np.sinc(x / 3), 3),
}


def matrix(n, m, method, start, stop, antialias):
    """The weight of each of `n` pixels in each of `m` outputs."""
    scale, pixels = (stop - start) / m, np.arange(n)
    centres = start + (2 * np.arange(m)[:, None] + 1) * (stop - start) / (2 * m)
    if method == "nearest":
        weights = 1.0 * (pixels == np.floor(centres))
    elif method == "area":
        weights = (
            np.minimum(pixels + 1, centres + scale / 2) - np.maximum(pixels, centres - scale / 2)
        ).clip(0)
    else:
        kernel, radius = KERNELS[method]
        distances = abs(pixels + 0.5 - centres) / (max(scale, 1) if antialias else 1)
        weights = np.where(distances < radius, kernel(distances), 0)
    return weights / weights.sum(axis=1, keepdims=True)


def defined(x, shape, method="linear", axes=None, antialias=True, box=None, mode="edge", fill=0):
    """The unrounded result. A side that the box crosses is padded by more than any filter reaches."""
    x, axes = x.astype(np.float64), axes or range(len(shape))
    for k, (axis, size) in enumerate(zip(axes, shape, strict=True)):
        start, stop = (0, x.shape[axis]) if box is None else (box[k], box[len(shape) + k])
        far = 4 * math.ceil(abs(start) + abs(stop)) + 4
        before, after = far * (start < 0), far * (stop > x.shape[axis])
        places = np.pad(np.arange(1, x.shape[axis] + 1), (before, after), mode)
        filler = np.broadcast_to(fill, x.take([0], axis).shape)
        x = np.concatenate([filler, x], axis).take(places, axis)
        weights = matrix(x.shape[axis], size, method, start + before, stop + before, antialias)
        x = np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis)
    return x


def assert_rounds_to(actual, exact):
    if actual.dtype.kind == "f":
        np.testing.assert_allclose(actual, exact, atol=8 * np.finfo(actual.dtype).eps * 256)
    else:
        limits = np.iinfo(actual.dtype)
        np.testing.assert_allclose(actual, exact.clip(limits.min, limits.max), atol=0.52)


_OWN = [
    "jittir.resize(x, (h, w), antialias=False)",
    "jittir.resize(x, (h, w), {method!r})",
    "jittir.resize(x, (h, w), {method!r}, box=box, mode={mode!r})",
    "jittir.resize(x, (h, w), 'cubic', antialias=False)",
]
_OPENCV = "cv2.resize(x, (w, h), interpolation={interpolation})"
_PILLOW = "np.asarray(Image.fromarray(x).resize((w, h), {resample}))"
_RESIZES = [*_OWN[:2], _OPENCV, _PILLOW, _OPENCV, _PILLOW, *_OWN[2:]]
_BEFORE = ["x", "x", "x[..., ::-1]", "x[::-1, 1:]", "255 - x"]
_AFTER = [
    "y",
    "y[h // 3 : h // 3 + 40, w // 2 :]",
    "np.pad(y, [(2, 3), (5, 1), (0, 0)][: y.ndim])[:, ::-1]",
    "np.moveaxis(y[h // 2 :], -1, 0)",
]


def check_resize(seed, taken=None):
    """One kernel for several sizes. Libraries are matched exactly, and jittir's own filters to rounding."""
    rng, form = random.Random(f"resize {seed}"), _RESIZES[seed % len(_RESIZES)]
    is_own, scope = form in _OWN, {"np": np, "jittir": jittir}
    if not is_own:
        scope["cv2"] = pytest.importorskip("cv2")
        pytest.importorskip("PIL", minversion="13")
        scope["Image"] = pytest.importorskip("PIL.Image")
    call = form.format(
        method=rng.choice([*KERNELS, "area"]),
        mode=rng.choice(["edge", "constant", "reflect", "wrap"]),
        interpolation=rng.choice([0, 1, 1, 1, 3]),
        resample=rng.randrange(6),
    )
    after = _AFTER[(seed + seed // len(_RESIZES)) % len(_AFTER)]
    source = f"def f(x, h, w, box):\n    x = {rng.choice(_BEFORE)}\n    y = {call}\n    return {after}"
    dtype, channels = (
        rng.choice(["u1", "u1", "u2", "f4"]) if is_own else "u1",
        rng.choice([(), (3,), (3,), (4,)]),
    )
    print(source, dtype, channels)
    exec(source, scope)
    exec(source.replace("jittir.resize", "defined"), oracle := {**scope, "defined": defined})
    with running_under((real_setting if rng.random() < 0.3 else random_setting)(seed), taken):
        jitted = jittir.jit(scope["f"], dynamic=True, strict=True)
        for largest in [(100, 300)] * 2 + [(100, 300), (4, 4), (20, 20)] * (ROUNDS > 1):
            height, width, h, w = (rng.randint(2, side) for side in largest * 2)
            x = np.random.default_rng(seed).integers(0, 256, (height, width, *channels)).astype(dtype)
            box = np.array([-2.5, 1, height / 2, width + 3.25])
            actual, expected = jitted(guarded(x, "end"), h, w, box), oracle["f"](x, h, w, box)
            if is_own:
                assert_rounds_to(actual, expected)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)
