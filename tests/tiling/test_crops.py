import numpy as np
import pytest

import jittir
from tests.support import tiles as oracle
from tests.support.jitted import assert_same, ramp


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_crops_may_lie_anywhere(mode):
    def crop(x, origins):
        return jittir.crops(x, origins, (12, 9), mode, fill=3)

    origins = np.random.default_rng(0).integers(-40, 40, (200, 2)).astype(np.int32)
    for x in ramp(20, 31), ramp(1, 2):
        expected = np.stack([oracle.window(x, (0, 1), origin, (12, 9), mode, 3) for origin in origins])
        assert_same(crop(x, origins), expected)
    # Inside jit, one axis shows as much and compiles far sooner.
    jitted = jittir.jit(lambda x, starts: jittir.crops(x, starts, 9, mode, fill=3), dynamic=True)
    for x in ramp(31), ramp(1):
        expected = np.stack([oracle.window(x, (0,), [start], (9,), mode, 3) for start in origins[:, 0]])
        assert_same(jitted(x, origins[:, 0].copy()), expected)
    assert jitted.compilations == 1


def test_an_axis_may_be_empty():
    assert jittir.crops(ramp(0, 2), [-1], 5, "reflect", axes=1).shape == (1, 0, 5)
    assert jittir.crops(ramp(0, 2), [-1], 1, fill=3).tolist() == [[[3, 3]]]


def test_origins_may_be_numbers_of_the_call():
    crop, x = jittir.jit(lambda x, row, column: jittir.crops(x, [[row, column]], 2)), ramp(9, 9)
    for k in range(4):
        assert_same(crop(x, k, 2 * k)[0], x[k : k + 2, 2 * k : 2 * k + 2].copy())
    assert crop.compilations == 1


def test_other_axes_ride_along():
    x = ramp(2, 9, 3)
    assert_same(jittir.crops(x, [1, 5], 4, axes=1), np.stack([x[:, 1:5], x[:, 5:9]]))
    assert jittir.crops(x, [], (2, 2)).shape == (0, 2, 2, 3)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((ramp(4, 4), [[0.5, 1]], 2), TypeError, "origins: expected integers"),
        ((ramp(4, 4), np.zeros((3, 0), int), 2), ValueError, "origins: expected a column for each axis"),
        ((ramp(4, 4), [1, 1], (2, 2)), ValueError, r"origins: expected shape \(n, 2\)"),
        ((ramp(4, 4), [[1, 1]], (2, -1)), ValueError, "axis 1: size must be at least 0, got -1"),
        ((ramp(4, 4), [[1, 2**62]], 2), IndexError, "origins: expected at most"),
        ((ramp(4, 0), [[1, 1]], 2, "wrap"), ValueError, "axis 1: .* from a length of 0"),
    ],
)
def test_bad_crops_are_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        jittir.crops(*arguments)


@pytest.mark.parametrize("mode", ["reflect", "symmetric", "wrap"])
def test_a_traced_border_tells_partition_not_to_cut_at_each_repeat(mode):
    function = jittir.jit(lambda x, starts: jittir.crops(x, starts, 9, mode))
    text = function.kernel(ramp(5), np.arange(3)).script("normalize")
    assert "T.ignore_loop_partition" in text
    assert jittir.parse(text).script() == text
