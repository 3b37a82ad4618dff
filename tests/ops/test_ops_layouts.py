"""The ops that numpy does not have, against what they would be written as in numpy."""

import numpy as np
import pytest

import jittir
from jittir.ops.fills import exact_fill
from tests.support.jitted import assert_same, ramp
from tests.support.ops import compilations, dtypes, noise, spy


@pytest.fixture(params=["eager", "static", "dynamic"])
def call(request):
    def traced(op, x, *args, **kwargs):
        return jittir.jit(lambda a: op(a, *args, **kwargs), dynamic=request.param == "dynamic")(x)

    return (lambda op, *args, **kwargs: op(*args, **kwargs)) if request.param == "eager" else traced


def tiled(x, a, b, **kwargs):
    padded = np.pad(x, ((0, -x.shape[0] % a), (0, -x.shape[1] % b)), **kwargs)
    return padded.reshape(padded.shape[0] // a, a, padded.shape[1] // b, b).swapaxes(1, 2)


def cropped(x, start, size, mode="constant", **kwargs):
    return np.pad(x, 64, mode, **kwargs)[
        tuple(slice(64 + s, 64 + s + n) for s, n in zip(start, size, strict=True))
    ]


def scattered(x, index_map, shape, fill):
    result = np.full(shape, fill, x.dtype)
    for index in np.ndindex(x.shape):
        result[tuple(index_map(*index))] = x[index]
    return result


def test_pad_to(call):
    x = ramp(5, 6)
    assert_same(call(jittir.pad_to, x, multiple=4, fill=9), np.pad(x, ((0, 3), (0, 2)), constant_values=9))
    assert_same(call(jittir.pad_to, x, (8, 9), align=("center", "end")), np.pad(x, ((1, 2), (3, 0))))
    assert_same(call(jittir.pad_to, x, 8, axes=-1, mode="edge"), np.pad(x, ((0, 0), (0, 2)), "edge"))
    assert_same(call(jittir.pad_to, x, (None, 6)), x)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_crop_inside_across_and_beyond_the_edge(mode):
    random = np.random.default_rng(1)
    with spy() as functions:
        for _ in range(200):
            x = ramp(*random.integers(1, 20, 2))
            start, size = random.integers(-15, 25, 2), random.integers(0, 20, 2)
            assert_same(jittir.crop(x, start, size, mode), cropped(x, start, size, mode))
    assert compilations(functions) <= 6


def test_crop(call):
    x = ramp(5, 6)
    assert_same(call(jittir.crop, x, (-1, 4), (3, 4), fill=7), cropped(x, (-1, 4), (3, 4), constant_values=7))
    assert_same(call(jittir.crop, x, 4, 3, "wrap", axes=1), x[:, [4, 5, 0]])
    assert_same(call(jittir.crop, x[:0], (0, 0), (1, 2), fill=3), np.full((1, 2), 3, np.float32))
    for start in 0, 1, -1:
        with pytest.raises(ValueError, match="empty axis 0"):
            call(jittir.crop, x[:0], (start, 0), (1, 2), "edge")


def test_tile_and_untile(call):
    x = ramp(5, 7)
    tiles = call(jittir.tile, x, size=(2, 4), fill=-1)
    assert_same(tiles, tiled(x, 2, 4, constant_values=-1))
    assert_same(call(jittir.untile, tiles, shape=(5, 7)), x)
    assert_same(call(jittir.untile, tiles), np.pad(x, (0, 1), constant_values=-1))
    assert call(jittir.tile, ramp(6), 4, mode="reflect").tolist() == [[1, 2, 3, 4], [5, 6, 5, 4]]
    assert call(jittir.tile, x[:0], (2, 4)).shape == (0, 2, 2, 4)


def test_tiles_of_some_axes():
    x = ramp(2, 5, 7, 3)
    tiles = jittir.tile(x, (4, 2), axes=(2, 1))
    assert tiles.shape == (2, 3, 2, 2, 4, 3)
    assert_same(tiles[1, ..., 2], tiled(x[1, ..., 2], 2, 4))
    assert_same(jittir.untile(tiles, x.shape, axes=(2, 1)), x)
    assert_same(jittir.untile(tiles, (7, 5), axes=(2, 1)), x)
    for shape in (5, 7), (5, 7, 3):
        assert_same(jittir.untile(jittir.tile(x[0], (2, 4)), shape), x[0])


def test_relayout(call):
    x = ramp(2, 11, 3, 2)
    expected = np.pad(x, ((0, 0), (0, 5), (0, 0), (0, 0)), constant_values=-1).reshape(2, 2, 8, 3, 2)
    blocked = call(jittir.relayout, x, "NCHW", "NCHW8c", fill=-1)
    assert_same(blocked, expected.transpose(0, 1, 3, 4, 2))
    assert_same(call(jittir.relayout, blocked, "NCHW8c", "NHWC", sizes={"C": 11}), x.transpose(0, 2, 3, 1))


def test_relayout_between_blockings_drops_the_old_padding():
    x = ramp(11, 3)
    old = jittir.relayout(x, "OI", "OI2o2i4o", fill=-1)
    assert_same(
        old, scattered(x, lambda o, i: [o // 8, i // 2, o // 4 % 2, i % 2, o % 4], (2, 2, 2, 2, 4), -1)
    )
    new = jittir.relayout(old, "OI2o2i4o", "IO3o", {"O": 11, "I": 3}, fill=-2)
    assert_same(new, scattered(x, lambda o, i: [i, o // 3, o % 3], (3, 4, 3), -2))


def test_copy(call):
    x = ramp(3, 4, 5)
    for view in x, x.transpose(1, 2, 0), x[::-1, :, ::2], x[0, 0, 0, ...], x[:0]:
        result = call(jittir.copy, view)
        assert_same(result, view)
        assert result.flags.c_contiguous and not np.shares_memory(result, x)


DERIVED = [
    (lambda i: [i // 7, i % 7], (25,), (4, 7)),
    (lambda i: [i // 7, i % 7], (3,), (1, 7)),
    (lambda i: divmod(i + 2, 4), (7,), (3, 4)),
    (lambda i: [i // 8, i % 8 // 2, i & 1], (19,), (3, 4, 2)),
    (lambda i: [i % 4 * 5 + i // 4], (18,), (20,)),
    (lambda i: [2 * i + 1], (4,), (8,)),
    (lambda i: [(i + 3) % 5], (5,), (5,)),
    (lambda i: [i, i], (3,), (3, 3)),
    (lambda i, j: [j, 4 - i], (3, 4), (4, 5)),
    (lambda i, j: [i * 8 + j], (3, 5), (21,)),
    (lambda i, j: [(i * 6 + j) // 4, (i * 6 + j) % 4], (3, 6), (5, 4)),
    (lambda i, j: [(i * 6 + j) // 4 // 2, (i * 6 + j) % 4, ((i * 6 + j) >> 2) % 2], (3, 5), (3, 4, 2)),
]
ENUMERATED = [
    (lambda i, j: [i, i + j], (3, 4), (3, 6)),
    (lambda i, j: [i, i ^ j], (4, 4), (4, 4)),
    (lambda i: [i * i], (4,), (10,)),
    (lambda i: [5 if i == 0 else i], (3,), (6,)),
    (lambda i: [[2, 0, 3][i]], (3,), (4,)),
    (lambda i: [i % 3, i % 4], (11,), (3, 4)),
]


@pytest.mark.parametrize(("index_map", "shape", "expected"), DERIVED + ENUMERATED)
def test_transform_layout(index_map, shape, expected):
    x, function = ramp(*shape), jittir.jit(lambda a: jittir.transform_layout(a, index_map, -1))
    assert_same(function(x), scattered(x, index_map, expected, -1))
    assert_same(jittir.transform_layout(x, index_map, -1), scattered(x, index_map, expected, -1))
    has_table = "int64" in function.kernel(x).script(after="normalize").split("\n", 2)[2]
    assert has_table == ((index_map, shape, expected) in ENUMERATED)


def test_a_collision_names_two_indices(call):
    with pytest.raises(ValueError, match=r"both \(0,\) and \(1,\) to \(0,\)"):
        call(jittir.transform_layout, ramp(5), lambda i: [i // 2])
    with pytest.raises(ValueError, match=r"both \(0, 4\) and \(1, 0\) to \(4,\)"):
        call(jittir.transform_layout, ramp(2, 5), lambda i, j: [i * 4 + j])
    with pytest.raises(ValueError, match=r"sends \(0,\) to \(-1,\)"):
        call(jittir.transform_layout, ramp(5), lambda i: [i - 1])


def test_a_map_that_was_injective_is_checked_for_each_size():
    function = jittir.jit(lambda x: jittir.transform_layout(x, lambda i: [i % 8]), dynamic=True)
    assert function(ramp(8)).shape == (8,)
    with pytest.raises(ValueError, match="not injective"):
        function(ramp(9))


def test_eager_ops_do_not_compile_for_each_size_or_fill():
    random = np.random.default_rng(2)
    with spy() as functions:
        for fill in range(200):
            x = ramp(*random.integers(1, 40, 2))
            expected = tiled(x, 8, 4, constant_values=fill)
            assert_same(jittir.tile(x, (8, 4), fill), expected)
            assert_same(jittir.relayout(x, "HW", "HW8h4w", fill=fill), expected)
            assert_same(
                jittir.transform_layout(x, lambda i, j: [i // 8, j // 4, i % 8, j % 4], fill), expected
            )
            assert_same(jittir.untile(expected.copy(), x.shape), x)
    assert compilations(functions) == 3


def test_a_traced_chain_is_one_pass_for_all_sizes():
    function = jittir.jit(lambda x: jittir.tile(jittir.pad_to(x, multiple=8), (8, 8)).astype(np.float32))
    random = np.random.default_rng(3)
    for _ in range(200):
        x = ramp(*random.integers(1, 70, 2), dtype="u1")
        assert_same(function(x), tiled(x, 8, 8).astype(np.float32))
    assert function.compilations <= 4
    assert "alloc" not in function.kernel(x).script()


@pytest.mark.parametrize("dtype", dtypes(), ids=str)
def test_every_dtype_moves_bit_for_bit(dtype):
    x = noise((7,), dtype)
    tiles = jittir.tile(x, 4)
    assert (tiles.dtype, tiles.tobytes()) == (dtype, x.tobytes() + bytes(dtype.itemsize))


def test_out_eager_and_traced():
    def into(x):
        out = np.zeros((3, 4), x.dtype, like=x)
        jittir.tile(x, 4, out=out[1:])
        return out

    for function in into, jittir.jit(into):
        assert function(ramp(5)).tolist() == [[0] * 4, [1, 2, 3, 4], [5, 0, 0, 0]]
    x, memory = ramp(3, 3), bytearray(3)
    assert jittir.copy(x.T, out=x) is x
    assert_same(x, ramp(3, 3).T)
    assert jittir.crop(b"abcd", 1, 3, out=memory) is memory and memory == b"bcd"


HELD = [
    ("u1", 255),
    ("i4", 2.0),
    ("?", 1),
    ("f4", 0.1),
    ("f2", np.inf),
    ("f4", np.nan),
    ("c8", 1j),
    ("S2", b"a"),
]
HELD += [
    ("u8", 2**64 - 1),
    ("M8[s]", "NaT"),
    ("M8[s]", np.datetime64("2020")),
    ("u1,f4", (1, 0.5)),
    ("f4", 2 + 0j),
]
REFUSED = [
    ("u1", 256),
    ("u1", -1),
    ("i4", 0.5),
    ("i8", np.nan),
    ("?", 2),
    ("f4", 1e40),
    ("f2", 70000),
    ("f4", 1j),
]
REFUSED += [("u1", np.int64(-1)), ("i8", 2.0**63), ("f4", None), ("f4", "1"), ("S2", b"abc"), ("U2", 1)]
REFUSED += [("M8[D]", np.datetime64("2020-01-01T05")), ("u1,f4", (256, 0)), ("c8", 1e40j), ("m8[s]", 0.5)]


@pytest.mark.parametrize(("dtype", "fill"), HELD)
def test_a_fill_that_is_held(dtype, fill):
    assert (
        exact_fill(fill, np.dtype(dtype)).tobytes()
        == np.array(fill.real if fill == 2 else fill, dtype).tobytes()
    )


@pytest.mark.parametrize(("dtype", "fill"), REFUSED)
def test_a_fill_that_is_not_held(dtype, fill):
    with pytest.raises(ValueError, match="cannot hold"):
        jittir.pad_to(np.zeros(3, dtype), 4, fill=fill)


@pytest.mark.parametrize(
    ("dtype", "good", "bad"), [("u1", 7, 256), ("f4", 0.5, 1e40), ("i2", 3.0, 3.5), ("?", 1, 2)]
)
def test_a_run_time_fill_is_checked_in_every_call(dtype, good, bad):
    function, x = jittir.jit(lambda x, fill: jittir.pad_to(x, 2, fill=fill)), np.zeros(1, dtype)
    for _ in range(3):
        assert function(x, good).tolist() == [0, good]
    with pytest.raises(ValueError, match="cannot hold"):
        function(x, bad)


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "error", "message"),
    [
        ("pad_to", [], {}, TypeError, "either shape or multiple"),
        ("pad_to", [(4, 3)], {}, ValueError, "axis 1 has size 4"),
        ("pad_to", [], {"multiple": 0}, ValueError, "multiple: expected at least 1"),
        ("pad_to", [8], {"align": "left"}, ValueError, "align"),
        ("pad_to", [8], {"mode": "mean"}, ValueError, "mode"),
        ("crop", [(0, 0), (1, 2, 3)], {}, ValueError, "size: expected 2 values"),
        ("crop", [0.5, 1], {}, TypeError, "start: expected integers"),
        ("crop", [0, -1], {}, ValueError, "size: expected at least 0"),
        ("tile", [(2, 2, 2)], {}, ValueError, "at most 2 values"),
        ("tile", [2], {"axes": (0, 0)}, ValueError, "repeated axis"),
        ("untile", [13], {}, ValueError, "at most 12"),
        ("untile", [(1, 2, 3)], {}, ValueError, "do not go with"),
        ("relayout", ["HW", "HC"], {}, ValueError, "same axes"),
        ("relayout", ["HW", "HW8c"], {}, ValueError, "not a layout"),
        ("relayout", ["C8c", "C"], {}, ValueError, "not in layout"),
        ("relayout", ["C4c", "C", {"W": 1}], {}, ValueError, "no axis 'W'"),
        ("transform_layout", [lambda i, j: [i / 2, j]], {}, TypeError, "list of integers"),
        ("copy", [], {"out": np.empty((4, 3), np.float32)}, ValueError, "out: expected shape"),
    ],
)
def test_bad_calls(op, args, kwargs, error, message):
    with pytest.raises(error, match=message):
        getattr(jittir, op)(ramp(3, 4), *args, **kwargs)
