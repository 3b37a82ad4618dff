"""`resize` against its definition in float64, and against the libraries whose results it can have."""

import shutil

import numpy as np
import pytest

import jittir
from jittir import resize
from jittir.ir.stmt import Allocate
from jittir.ir.traverse import walk_statements
from tests.support.fuzzing import ROUNDS
from tests.support.resizes import QUICK, assert_rounds_to, defined


def quick(**options):
    """`resize` with these options, as one kernel for all sizes."""
    return jittir.jit(
        lambda x, h, w, *d: resize(x, (h, w, *d), **options), dynamic=True, strict=True, **QUICK
    )


def images(dtype=np.uint8, channels=(3,), count=24):
    """Pairs of an image and a new size, from 1 pixel up, growing and shrinking."""
    random = np.random.default_rng(count)
    for k in range(count):
        height, width, *size = map(int, random.integers(1, (4, 30, 70)[k % 3], 4))
        yield random.integers(0, 256, (height, width, *channels)).astype(dtype), tuple(size)


def test_small_cases_by_hand():
    assert resize(np.arange(7), 3, "nearest").tolist() == [1, 3, 5]
    assert resize([0.0, 40.0], 4).tolist() == [0, 10, 30, 40]
    assert resize([0.0, 0, 0, 80, 0, 0, 0, 0], 2).tolist() == pytest.approx([100 / 7, 60 / 7])
    assert resize([10.0, 20, 30, 40, 50], 2, "area").tolist() == pytest.approx([18, 42])


@pytest.mark.parametrize(
    ("method", "dtype", "antialias"),
    [
        ("nearest", np.uint8, True),
        ("linear", np.float32, True),
        ("linear", np.float16, False),
        ("cubic", ">i2", False),
        ("lanczos", np.uint8, True),
        ("area", np.uint16, True),
    ],
)
def test_every_method_follows_its_definition(method, dtype, antialias):
    jitted = quick(method=method, antialias=antialias)
    for x, size in images(dtype):
        out = jitted(x, *size, out=np.full((*size, 3), 77, dtype))
        assert_rounds_to(out, defined(x, size, method, antialias=antialias))
    assert jitted.compilations == 1


def test_overshoot_is_clamped():
    x = np.zeros((4, 4, 3), np.uint8)
    x[:, 2:] = 255
    exact = defined(x, (4, 16), "cubic")
    assert exact.min() < -5 and exact.max() > 260
    out = np.ones((4, 16, 3), np.uint8)
    assert resize(x, (4, 16), "cubic", out=out) is out
    assert_rounds_to(out, exact)


@pytest.mark.parametrize(
    ("method", "antialias", "dtype", "value"),
    [("linear", False, "f4", 0.1), ("lanczos", True, "f8", 1e9 / 7)],
)
def test_a_constant_image_stays_constant_and_a_nan_stays_local(method, antialias, dtype, value):
    jitted = quick(method=method, antialias=antialias)
    for x, size in images(dtype):
        assert (jitted(np.full_like(x, value), *size) == x.dtype.type(value)).all()
    x = np.ones((40, 40, 3), dtype)
    x[1, 1, 0], x[20, 20, 1] = np.nan, np.inf
    np.testing.assert_array_equal(jitted(x, 40, 40), x)
    assert np.isnan(jitted(x, 20, 20)[4:, :, 0]).sum() == 0


def test_a_long_sum_keeps_its_last_bit():
    assert resize(np.full(1 << 20, 255, np.uint8), 1, "area").tolist() == [255]


def test_any_axes_and_strides():
    x = np.random.default_rng(0).random((5, 9, 14, 7), np.float32)[::-1, :, ::2]
    assert_rounds_to(quick(axes=(-1, 0, 2))(x, 11, 3, 4), defined(x, (11, 3, 4), axes=(3, 0, 2)))
    names = np.array([["ab", "c", "def"]])
    assert resize(names, (None, 6), "nearest").tolist() == [["ab", "ab", "c", "c", "def", "def"]]


BOXES = np.array(
    [(0, 0, 20, 30), (2.5, 3.25, 11, 29.5), (-7.5, 12, 9, 44), (-70, -90, -61, -50), (5, 5, 5.01, 6)]
)


@pytest.mark.parametrize(
    ("method", "mode"), [("linear", "constant"), ("area", "edge"), ("nearest", "reflect")]
)
def test_boxes_follow_the_mode_past_the_edge(method, mode):
    x = np.random.default_rng(1).integers(0, 256, (20, 30, 3), np.uint8)
    options = {"mode": mode, "fill": (124, 116, 104)}
    cut = jittir.jit(lambda x, boxes: resize(x, (7, 12), method, box=boxes, **options), **QUICK)
    batch = cut(x, BOXES)
    for box, result in zip(BOXES, batch, strict=True):
        assert_rounds_to(result, defined(x, (7, 12), method, box=box, **options))


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_interpolation_has_the_same_bits_whether_or_not_rows_are_stored(dtype):
    x = np.random.default_rng(2).integers(-128, 128, (3, 20, 30)).astype(dtype)
    shrinking, growing = quick(antialias=False), quick(antialias=False)
    shrinking(x, 2, 9, 9), growing(x, 2, 50, 9)
    assert shrinking.kernel(x, 2, 9, 9).script() != growing.kernel(x, 2, 9, 9).script()
    for size in (2, 9, 9), (7, 41, 77):
        np.testing.assert_array_equal(shrinking(x, *size), growing(x, *size))
        assert_rounds_to(growing(x, *size), defined(x, size, antialias=False))
    assert shrinking.compilations == growing.compilations == 1


def test_a_loop_over_boxes_is_whole():
    def batch(x, boxes):
        return np.stack([resize(x, (7, 12), antialias=False, box=box) for box in boxes])

    x = np.random.default_rng(1).integers(0, 256, (20, 30, 3), np.uint8)
    for box, result in zip(BOXES, jittir.jit(batch, strict=True, **QUICK)(x, BOXES), strict=True):
        assert_rounds_to(result, defined(x, (7, 12), antialias=False, box=box))


def test_explain_counts_no_tables_and_words_sizes_as_python_does():
    def shrunk(x):
        return resize(x, (round(x.shape[0] * 0.3), 9), "nearest")

    text = jittir.jit(shrunk, dynamic=True, **QUICK).explain(np.zeros((40, 40), np.uint8))
    assert "passes over memory: 1, writing out" in text
    assert "out: uint8[round(x_size0 * 0.3), 9]" in text


def test_one_kernel_serves_every_size_and_box_and_is_exported(tmp_path):
    cut = jittir.jit(lambda x, h, w, box: resize(x, (h, w), box=box), dynamic=True, strict=True, **QUICK)
    for x, size in images(np.float32, ()):
        box = np.array([-0.5, 0.25, *x.shape]) * size[0] / size[1]
        assert_rounds_to(cut(x, *size, box), defined(x, size, box=box))
    assert cut.compilations == 1
    if shutil.which("cc"):
        cut.kernel(x, *size, box).export(tmp_path / "cut.so", target="native")
        np.testing.assert_array_equal(
            jittir.load(tmp_path / "cut.so")(x[1:], 5, 90, box), cut(x[1:], 5, 90, box)
        )


@pytest.mark.parametrize("match", [None, "pillow"])
def test_a_crop_computes_only_what_it_keeps(match):
    def corner(x):
        return resize(x, (900, 1200), "cubic", match=match)[400:408, 500:520]

    x = np.random.default_rng(0).integers(0, 256, (300, 400), np.uint8)
    jitted = jittir.jit(corner, **QUICK)
    assert np.abs(jitted(x) - defined(x, (900, 1200), "cubic").clip(0, 255)[400:408, 500:520]).mean() < 1
    statements = walk_statements(jittir.parse(jitted.kernel(x).script("trim_stages")).body)
    # The other extents come from scanning the part of a table that the crop uses.
    extents = [n.value or 0 for each in statements if isinstance(each, Allocate) for n in each.buffer.shape]
    assert 0 < max(extents) <= 20


@pytest.mark.parametrize(("method", "name"), [("cubic", "bicubic")] + [("linear", "bilinear")] * (ROUNDS > 1))
def test_it_agrees_with_torch(method, name):
    torch, jitted = pytest.importorskip("torch"), quick(method=method, axes=(2, 3))
    for x, size in images(np.float64, (9,)):
        planes = np.ascontiguousarray(x.transpose(2, 0, 1)[None])
        expected = torch.nn.functional.interpolate(torch.from_numpy(planes), size, mode=name, antialias=True)
        np.testing.assert_allclose(jitted(planes, *size), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("error", "words", "arguments"),
    [
        (ValueError, "axis 1 .* is empty", {"x": np.ones((4, 0, 3), np.uint8)}),
        (ValueError, "shape: expected at least 1, got 0", {"shape": (0, 2)}),
        (TypeError, "shape: expected integers", {"shape": (2.5, 2)}),
        (ValueError, "method: expected one of", {"method": "bilinear"}),
        (TypeError, "got int64; convert it", {"x": np.ones((4, 4, 3), np.int64), "method": "linear"}),
        (ValueError, "NaN.*box 1", {"box": [(0, 0, 2, 2), (0, np.nan, 2, 2)]}),
        (ValueError, "stop after its start.*box 1", {"box": [(0, 0, 2, 2), (3, 0, 3, 2)]}),
        (ValueError, "expected 4 numbers", {"box": (0, 2)}),
        (
            ValueError,
            "needs uint8",
            {"x": np.ones((4, 4, 3), np.uint16), "method": "area", "match": "opencv"},
        ),
        (ValueError, "no 'cubic'", {"method": "cubic", "match": "opencv"}),
        (ValueError, "two axes", {"shape": (2,), "match": "pillow"}),
        (ValueError, "one for each channel", {"box": [(0, 0, 2, 2)] * 2, "fill": (1, 2)}),
    ],
)
def test_bad_arguments_are_named_before_anything_is_written(error, words, arguments):
    out = np.full((2, 2, 2, 3), 9, np.uint8)
    given = {
        "x": np.ones((4, 4, 3), np.uint8),
        "shape": (2, 2),
        "method": "nearest",
        "mode": "constant",
        "fill": (1, 2, 3),
    }
    with pytest.raises(error, match=words):
        resize(**given | arguments, out=out)
    assert (out == 9).all()


@pytest.mark.parametrize(("method", "flag"), [("nearest", 0), ("linear", 1), ("area", 3)])
def test_it_matches_opencv(method, flag):
    cv2 = pytest.importorskip("cv2")
    whole_scales = [(x.repeat(2, 0).repeat(2, 1)[::-1] // 3 + 1, x.shape[:2]) for x, _ in images(count=2)]
    jitted = quick(method=method, match="opencv")
    for x, size in [*images(), *whole_scales]:
        expected = cv2.resize(x, size[::-1], interpolation=flag)
        np.testing.assert_array_equal(jitted(x, *size), expected, strict=True)


def test_a_box_matches_opencv_on_the_slice():
    cv2 = pytest.importorskip("cv2")
    x, boxes = (
        np.random.default_rng(2).integers(0, 256, (40, 50, 3), np.uint8),
        [(3, 4, 30, 9), (0, 1, 1, 50)],
    )
    expected = [cv2.resize(x[top:bottom, left:right], (21, 8)) for top, left, bottom, right in boxes]
    np.testing.assert_array_equal(resize(x, (8, 21), box=boxes, match="opencv"), expected)
    assert resize(x, (8, 21), box=np.zeros((0, 4)), match="opencv").shape == (0, 8, 21, 3)
    with pytest.raises(ValueError, match="whole pixels"):
        resize(x, (8, 21), box=[(0.5, 0, 4, 4)], match="opencv")


@pytest.mark.parametrize(("method", "flag"), [("nearest", 0), ("area", 4)] + [("lanczos", 1)] * (ROUNDS > 1))
def test_it_matches_pillow(method, flag):
    pytest.importorskip("PIL", minversion="13")
    from PIL import Image

    jitted = quick(method=method, match="pillow")
    for x, size in images(channels=()):
        expected = np.asarray(Image.fromarray(x).resize(size[::-1], flag))
        np.testing.assert_array_equal(jitted(x, *size), expected, strict=True)


def test_a_fill_for_each_channel():
    x, colour = np.ones((2, 3, 3), np.uint8), (124, 116, 104)
    expected = np.full((4, 4, 3), colour, np.uint8)
    expected[:2, :3] = x
    planes = np.ascontiguousarray(x.transpose(2, 0, 1))
    np.testing.assert_array_equal(jittir.pad_to(x, (4, 4), fill=colour), expected)
    np.testing.assert_array_equal(
        jittir.crop(planes, 0, 4, fill=colour, axes=(1, 2)), expected.transpose(2, 0, 1)
    )
    np.testing.assert_array_equal(jittir.tile(x, (4, 4), np.array(colour))[0, 0], expected)
    np.testing.assert_array_equal(jittir.relayout(x, "HWC", "HW4h4wC", fill=colour)[0, 0], expected)
    assert jittir.transform_layout(x[0], lambda i, c: [i + 1, c], colour)[0].tolist() == list(colour)
    traced = jittir.jit(lambda x, fill: jittir.pad_to(x, (4, 4), fill=fill), strict=True)
    np.testing.assert_array_equal(traced(x, np.uint8(colour)), expected)
    with pytest.raises(ValueError, match="uint8 cannot hold 300"):
        jittir.pad_to(x, (4, 4), fill=(1, 2, 300))
