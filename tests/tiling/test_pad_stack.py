import numpy as np
import pytest

import jittir
from tests.support.jitted import assert_same, ramp


def stacked(arrays, shape, side="right", fill=0):
    def padded(array):
        extras = np.subtract(shape, array.shape)
        return np.pad(array, [(0, n) if side == "right" else (n, 0) for n in extras], constant_values=fill)

    return np.stack(list(map(padded, arrays)))


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("channels", [(), (3,), (5000,)])
def test_lengths_are_padded_to_a_multiple(side, channels):
    arrays = [ramp(length, *channels) for length in (0, 17, 3, 9)]
    expected = stacked(arrays, (24, *channels), side, -1), np.array([0, 17, 3, 9])
    assert_same(jittir.pad_stack(arrays, multiple=8, side=side, fill=-1), expected)


def test_several_axes_may_be_ragged():
    images = [ramp(5, 2, 3), ramp(1, 9, 3)]
    expected = stacked(images, (8, 12, 3)), np.array([[5, 2], [1, 9]])
    assert_same(jittir.pad_stack(images, (4, 4)), expected)
    jitted = jittir.jit(lambda *arrays: jittir.pad_stack(arrays, 4, axes=(0, 1)))
    assert_same(jitted(*images), expected)


def test_new_lengths_do_not_recompile_inside_jit():
    jitted = jittir.jit(lambda *arrays: jittir.pad_stack(arrays, 4, "left"), dynamic=True)
    for lengths, padded in ((5, 9), 12), ((20, 3), 20):
        arrays = [ramp(length) for length in lengths]
        assert_same(jitted(*arrays), (stacked(arrays, (padded,), "left"), np.array(lengths)))
    assert jitted.compilations == 1


def test_dtypes_are_kept_or_promoted_as_numpy_does():
    assert_same(jittir.pad_stack(iter([[1, 2], [], [3]]))[0], np.array([[1, 2], [0, 0], [3, 0]]))
    assert_same(jittir.pad_stack([np.array([1, 2]), np.array([0.5])])[0], np.array([[1, 2], [0.5, 0]]))
    big_endian = [np.array([1, 258], ">u2"), np.array([3], ">u2")]
    assert_same(jittir.pad_stack(big_endian, fill=7)[0], np.array([[1, 258], [3, 7]], ">u2"))
    long = [ramp(9000, dtype="int32"), ramp(8000)]
    assert_same(jittir.pad_stack(long)[0], stacked(long, (9000,)))
    assert jittir.pad_stack([[], []])[0].shape == (2, 0)


@pytest.mark.parametrize(
    ("arrays", "options", "error", "message"),
    [
        ([], {}, ValueError, "at least one array"),
        ([ramp(2, 3), ramp(2, 4)], {}, ValueError, r"axis 1: arrays\[1\] has length 4 and arrays\[0\] has 3"),
        ([ramp(999, 30), ramp(999, 1)], {}, ValueError, r"axis 1: arrays\[1\] has length 1"),
        ([ramp(2, 3), ramp(2)], {}, ValueError, r"arrays\[1\]: expected 2 dimensions"),
        ([ramp()], {}, ValueError, "axis 0 is out of range"),
        ([ramp(2)], {"multiple": 0}, ValueError, "multiple must be at least 1"),
        ([ramp(2)], {"side": "up"}, ValueError, "side: expected one of"),
        ([ramp(2, dtype="uint8")], {"fill": 300}, ValueError, "uint8 cannot hold 300"),
        ([np.ma.array([1])], {}, TypeError, "masked array"),
        ([np.array([None])], {}, TypeError, "plain bytes"),
    ],
)
def test_bad_batches_are_explained(arrays, options, error, message):
    with pytest.raises(error, match=message):
        jittir.pad_stack(arrays, **options)
