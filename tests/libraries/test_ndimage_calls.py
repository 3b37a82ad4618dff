"""Unedited calls of scipy.ndimage, against SciPy. JITTIR_FUZZ_ROUNDS multiplies the random ones."""

import numpy as np
import pytest

import jittir
from jittir.libraries import ndimage as forms
from jittir.libraries import probing
from tests.support.fuzzing import seeds
from tests.trace.numpy_oracle import interpreted

ndimage = pytest.importorskip("scipy.ndimage")

NAMES = list(forms._FILTERS)
MODES = ["reflect", "mirror", "nearest", "wrap", "constant", "grid-wrap"]
IMAGE = np.random.default_rng(0).integers(0, 256, (20, 70), np.uint8)


def draw(seed):
    random, name = np.random.default_rng(seed), NAMES[seed % len(NAMES)]
    rank = int(random.integers(1, 4))
    x = random.uniform(0, 255, random.integers(3, 6, rank)).astype(
        random.choice(["u1", "i2", "i4", "f4", "f8"])
    )
    x[...] = x.flat[0] if random.random() < 0.4 else x  # A flat image shows the order of the roundings.
    options = {"mode": str(random.choice(MODES)), "cval": 3.0}
    window = random.integers(1, 6, 1) if name.endswith("1d") else random.integers(1, 4, rank)
    if name.endswith(("1d", "sobel", "prewitt")):
        options["axis"] = int(random.integers(-rank, rank))
    if name.startswith("co"):
        weights = random.integers(-3, 4, window) / random.choice([1, 7])
        options["weights"] = weights + np.flip(weights) * random.integers(-1, 2)
    elif name.startswith("gaussian"):
        options |= {"sigma": random.uniform(0.4, 1.2), "order": int(random.integers(2))}
    elif not name.endswith(("sobel", "prewitt", "laplace")):
        options["size"] = int(window[0]) if name.endswith("1d") else window.tolist()
    if name.startswith(("rank", "percentile")):
        options[name.split("_")[0]] = int(random.integers(-window.prod(), window.prod()))
    if ("weights" in options or "size" in options) and window.min() > 1:
        options["origin"] = -int(random.integers(2))
    if not name.startswith(("m", "grey", "rank", "percentile")) and (
        x.dtype.kind == "u" or random.random() < 0.2
    ):
        options["output"] = random.choice(["i2", "f4", "f8"]).item()
    return getattr(ndimage, name), x, options


def assert_matches(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    error = 4096 * np.finfo(actual.dtype).eps if actual.dtype.kind == "f" else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=error)


@pytest.mark.parametrize("seed", seeds(3 * len(NAMES)))
def test_a_random_filter(seed, monkeypatch):
    monkeypatch.setattr(forms, "_probe", lambda name: None)  # It would hide a mismatch as a refusal.
    function, x, options = draw(seed)
    jitted = jittir.jit(lambda x: function(x, **options), dynamic=seed % 2 == 0, strict=True)
    assert_matches(interpreted(jitted, x), function(x, **options))


def test_a_chain_of_filters_is_one_kernel_with_the_same_bytes():
    @jittir.jit(dynamic=True, strict=True)
    def cleaned(x):
        y = ndimage.gaussian_filter1d(
            ndimage.median_filter(x, footprint=[[0, 1, 0], [1, 1, 1], [0, 1, 0]]), 0.8
        )
        ndimage.uniform_filter1d(y, 3, 0, output=y)
        return y

    for image in IMAGE, IMAGE[3:, 5:] // 64:
        assert_matches(cleaned(image), cleaned.__wrapped__(image))
    assert cleaned.compilations == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ndimage.maximum_filter(x, 3, mode="constant", cval=300),
        lambda x: ndimage.correlate(x[:2], np.ones((5, 5))),
        lambda x: ndimage.median_filter(x, 15),
    ],
)
def test_what_is_not_matched_is_a_host_step(call):
    with pytest.raises(jittir.TraceError, match="SciPy filter"):
        jittir.jit(call, strict=True)(IMAGE)
    jitted = jittir.jit(lambda x: call(x) + 1)
    assert_matches(jitted(IMAGE), call(IMAGE) + 1)
    assert jitted.compilations


def test_an_option_that_keeps_changing_makes_a_host_step():
    jitted, image = jittir.jit(lambda x, sigma: ndimage.gaussian_filter1d(x, sigma) + 1), IMAGE / 2
    for k in range(8):
        assert_matches(jitted(image, 0.3 + k / 50), jitted.__wrapped__(image, 0.3 + k / 50))
    assert jitted.compilations <= 4


def test_a_form_that_fails_its_probe_is_not_used(monkeypatch):
    monkeypatch.setattr(probing, "_verdicts", {})
    monkeypatch.setitem(forms._FILTERS, "sobel", forms._FILTERS["prewitt"])
    assert_matches(jittir.jit(lambda x: ndimage.sobel(x) + 1)(IMAGE), ndimage.sobel(IMAGE) + 1)


def test_errors_are_scipys():
    with pytest.raises(ValueError, match="origin"):
        jittir.jit(lambda x: ndimage.uniform_filter(x, 3, origin=2), strict=True)(IMAGE)


def test_a_scipy_function_that_only_moves_elements_is_traced():
    from scipy.linalg import hankel

    jitted, row = jittir.jit(lambda x: hankel(x, x[::-1]) + 1, strict=True), np.arange(5.0)
    assert_matches(jitted(row), jitted.__wrapped__(row))


def test_a_scipy_function_that_calls_compiled_code_is_one_step():
    jitted = jittir.jit(lambda x: ndimage.shift(x, 1, order=0) + 1)
    assert_matches(jitted(IMAGE), jitted.__wrapped__(IMAGE))
    assert str(jitted.explain(IMAGE)).count("host step") == 1
