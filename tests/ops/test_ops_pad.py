"""`jittir.pad`, and `np.pad` under `jit`, against `np.pad`."""

import os
import warnings

import numpy as np
import pytest

import jittir
from tests.support.jitted import assert_same, is_native, ramp
from tests.support.ops import compilations, dtypes, noise, spy

INDEX_MODES = ["edge", "reflect", "symmetric", "wrap"]


def traced(pad):
    return lambda x, *args, **kwargs: jittir.jit(lambda a: pad(a, *args, **kwargs))(np.asarray(x))


@pytest.fixture(params=["eager", "np.pad in jit", "jittir.pad in jit"])
def pad(request):
    return jittir.pad if request.param == "eager" else traced(np.pad if "np" in request.param else jittir.pad)


def agree(pad, *args, **kwargs):
    assert_same(pad(*args, **kwargs), np.pad(*args, **kwargs))


def test_a_mirror_wider_than_the_axis(pad):
    assert pad([7, 8, 9], (1, 7), "reflect").tolist() == [8, 7, 8, 9, 8, 7, 8, 9, 8, 7, 8]
    assert pad([7, 8, 9], (1, 7), "symmetric").tolist() == [7, 7, 8, 9, 9, 8, 7, 7, 8, 9, 9]
    for mode in INDEX_MODES:
        agree(pad, ramp(2, 3), ((9, 1), (2, 14)), mode)


@pytest.mark.parametrize("mode", INDEX_MODES)
def test_every_short_axis_at_every_width(mode):
    dynamic = jittir.jit(lambda x, before, after: np.pad(x, (before, after), mode), dynamic=True)
    for length, before, after in np.ndindex(4, 10, 10):
        x = ramp(length + 1)
        agree(jittir.pad, x, (before, after), mode)
        assert_same(dynamic(x, before, after), np.pad(x, (before, after), mode))


def test_an_axis_of_length_one(pad):
    assert pad([[4, 6]], ((2, 1), (0, 0)), "reflect").tolist() == [[4, 6]] * 4
    for mode in INDEX_MODES:
        agree(pad, ramp(1, 1), ((2, 1), (0, 3)), mode)


def test_an_empty_axis(pad):
    empty = np.zeros((0, 2), int)
    for mode in INDEX_MODES:
        with pytest.raises(ValueError, match="can't extend empty axis 0"):
            pad(empty, ((1, 0), (0, 0)), mode)
        with pytest.raises(ValueError, match="can't extend empty axis 1"):
            pad(empty.T, ((0, 0), (0, 1)), mode)
        assert pad(empty, ((0, 0), (1, 2)), mode).shape == (0, 5)
    assert pad(empty, ((1, 0), (0, 0)), constant_values=3).tolist() == [[3, 3]]


def test_the_later_axis_fills_the_corners(pad):
    assert pad([[5]], 1, constant_values=(1, 2)).tolist() == [[1, 1, 2], [1, 5, 2], [1, 2, 2]]
    agree(pad, ramp(2, 3), ((1, 2), (2, 1)), constant_values=((-1, -2), (-3, -4)))
    agree(pad, ramp(3, 2).T, 1, constant_values=[[-1], [-2]])


def test_a_fill_keeps_its_bits(pad):
    assert pad(np.array([5]), (0, 1), constant_values=2**60 + 1).tolist() == [5, 1152921504606846977]
    for dtype, fill in [("u8", 2**64 - 1), ("i8", -(2**63)), ("f8", -0.0), ("f4", np.nan), ("c16", 1 - 2j)]:
        agree(pad, ramp(2, dtype=dtype), 1, constant_values=fill)


def test_big_endian(pad):
    result = pad(np.array([1, 258], ">u2"), 1, constant_values=7)
    assert result.tolist() == [7, 1, 258, 7] and result.dtype == ">u2"
    for dtype in [">i4", ">f8", ">c8", ">M8[s]"]:
        agree(pad, ramp(3, dtype="i8").astype(dtype), (2, 1), constant_values=7)


@pytest.mark.skipif(not os.environ.get("JITTIR_TEST_HUGE"), reason="takes 4.3 GB; set JITTIR_TEST_HUGE=1")
def test_an_output_past_2_to_the_31(pad):
    row = (np.arange(46339) % 251).astype(np.uint8)
    result = pad(np.broadcast_to(row, (46339, 46339)).copy(), 1, "reflect")
    assert result.size > 2**31 and result[-1, -3:].tolist() == [153, 154, 153]
    assert (result.min(axis=0) == np.pad(row, 1, "reflect")).all()
    assert (result.max(axis=0) == np.pad(row, 1, "reflect")).all()


@pytest.mark.parametrize("pad", [np.pad, jittir.pad])
def test_a_crop_and_then_a_pad_is_not_the_identity(pad):
    def chain(v, before, after, fill):
        y = pad(v, (before, after), constant_values=fill) + 1
        return pad(y[before : before + 3], (before, after), constant_values=fill)

    for function in chain, jittir.jit(chain):
        assert function(np.array([7, 8, 9]), 0, 1, 0).tolist() == [8, 9, 10, 0]
        assert function(np.array([7, 8, 9]), 2, 1, 5).tolist() == [5, 5, 8, 9, 10, 5]


WIDTHS = [1, 0, (1,), [2], (1, 2), [[1, 2]], [[1], [2]], ((0, 1), (2, 0)), np.int8(2), np.array(1), range(2)]
WIDTHS += [np.array([[1, 2], [3, 0]]), (np.int64(1), 2), (np.int32(1), np.int32(0)), (True, 2), {-1: (1, 2)}]
WIDTHS += [1.0, True, -1, (1, -1), (1, 2, 3), [], None, "1", np.uint8(1), [[[1, 2]]], 2**70, ((1, 2), 3)]
WIDTHS += [(np.float64(5e-324), 2), np.array([1.0]), np.array([], int), {2: 1}, {0: 1.0}, {0: [1, 2]}, {}]
FILLS = [1, 1.0, True, 0.0, -0.0, 2.7, -1, 300, 1e40, np.nan, (1, 2), [[1], [300]], ((1, 2), (3, -4)), None]
FILLS += [np.float32(1), np.int32(1065353216), np.array([3, 4]), 1j, "7", "x", 2**70, (1, 2, 3), b"7", []]


def outcome(pad, *args, **kwargs):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = pad(*args, **kwargs)
        except Exception as error:
            return type(error), str(error)
    return result.dtype, result.shape, result.tobytes(), [warning.category for warning in caught]


def test_every_spelling_has_the_result_error_and_warnings_of_numpy():
    calls = [(ramp(2, 3), [width], {}) for width in WIDTHS]
    for dtype in "u1", "f4", "?", "i4":
        calls += [(ramp(2, 3, dtype=dtype), [1], {"constant_values": fill}) for fill in FILLS]
    calls += [(ramp(2, 3), [1, mode], {}) for mode in ("mirror", None, 3, ["edge"], np.str_("edge"))]
    for mode in "edge", "reflect", "constant", "mean", "linear_ramp":
        keywords = [{"reflect_type": "odd"}, {"reflect_type": "even"}, {"end_values": 2}, {"stat_length": 1}]
        calls += [(ramp(2, 3), [1, mode], each) for each in [*keywords, {"constant_values": 1}]]
    calls += [(x, [1], {}) for x in (5, 2.5, [1, 2], [[1.5]], (), "ab", ["a", "bc"], range(3), [[1], [2, 3]])]
    for x, args, kwargs in calls * 2:
        assert outcome(jittir.pad, x, *args, **kwargs) == outcome(np.pad, x, *args, **kwargs), (args, kwargs)


def test_a_list_that_changes_is_read_again():
    widths, fill = [1, 2], np.array(3.0)
    agree(jittir.pad, ramp(3), widths, constant_values=fill)
    widths[0], fill[()] = 4, 5
    agree(jittir.pad, ramp(3), widths, constant_values=fill)


def test_callables_and_objects_go_to_numpy():
    def mark(vector, widths, axis, kwargs):
        vector[: widths[0]] = kwargs["value"]

    agree(jittir.pad, ramp(2, 3), 1, mark, value=9)
    assert jittir.pad(np.array([{}, "a"], object), 1).tolist() == [0, {}, "a", 0]
    out = np.empty(5, np.float32)
    assert jittir.pad(ramp(3), 1, "mean", out=out) is out and out.tolist() == [2, 1, 2, 3, 2]


def test_empty_mode_shows_no_stale_memory():
    assert jittir.pad(ramp(2), 1, "empty").tolist() == [0, 1, 2, 0]


def test_a_masked_array_is_refused():
    with pytest.raises(TypeError, match="MaskedArray"):
        jittir.pad(np.ma.masked_array([1, 2], [0, 1]), 1)


@pytest.mark.parametrize("dtype", dtypes(), ids=str)
def test_every_dtype(dtype):
    x = noise((5,), dtype)
    agree(jittir.pad, x, (2, 3))
    agree(jittir.pad, x, (2, 3), "edge")


def test_memory_order_is_that_of_numpy():
    x = ramp(4, 5)
    for view in x, x.T, x[::-1], x.T[::2], x[:1].T, np.broadcast_to(x[0], (3, 5)):
        result, expected = jittir.pad(view, ((1, 2), (3, 0))), np.pad(view, ((1, 2), (3, 0)))
        assert_same(result, expected)
        assert result.strides == expected.strides


def test_out():
    canvas = ramp(6, 7)
    expected = np.pad(canvas[2:, 2:], 1)
    assert jittir.pad(canvas[2:, 2:], 1, out=canvas) is canvas
    assert_same(canvas, expected)
    with pytest.raises(TypeError, match="out: expected dtype float32, got int32"):
        jittir.pad(ramp(4, 5), 1, out=canvas.view(np.int32))
    with pytest.raises(ValueError, match=r"out: expected shape \(8, 9\)"):
        jittir.pad(ramp(4, 5), 2, out=canvas)
    assert_same(canvas, expected)


@pytest.mark.parametrize(("mode", "limit"), [("constant", 3), ("reflect", 8)])
def test_sizes_widths_fills_and_dtypes_share_kernels(mode, limit):
    random = np.random.default_rng(0)
    with spy() as functions:
        for k in range(200):
            x = ramp(*random.integers(1, 40, 2), dtype=["f4", "i4", ">u4"][k % 3])
            fill = {"constant_values": k} if mode == "constant" else {}
            agree(jittir.pad, x, random.integers(0, 12, (2, 2)).tolist(), mode, **fill)
    assert 1 <= compilations(functions) <= limit
    assert any(map(is_native, functions))
