import pickle

import numpy as np
import pytest

import jittir
from jittir import Tiling
from tests.support import tiles as oracle
from tests.support.jitted import assert_same, ramp


def test_an_overlapping_tail_is_kept():
    tiles = Tiling((7,), 4, step=2).split(np.arange(1, 8))
    assert tiles.tolist() == [[1, 2, 3, 4], [3, 4, 5, 6], [5, 6, 7, 0]]


def test_the_image_is_reflected_and_not_the_last_tile():
    assert Tiling((6,), 4, mode="reflect").split(np.arange(1, 7)).tolist() == [[1, 2, 3, 4], [5, 6, 5, 4]]


@pytest.mark.parametrize(
    "blend", ["hann", np.outer(np.hanning(12), np.hanning(12))], ids=["name", "zero rim"]
)
def test_a_hann_blend_keeps_the_rim(blend):
    image, grid = ramp(30, 21), Tiling((30, 21), 12, step=6)
    np.testing.assert_allclose(grid.merge(grid.split(image), blend), image, rtol=1e-6)


def test_a_halo_may_be_wider_than_the_image():
    def tile(image, halo, mode):
        return Tiling(np.shape(image), (1,), halo=halo, mode=mode).split(image)

    assert tile([7, 8, 9], 9, "reflect")[0, 8:].tolist() == [8, 7, 8, 9, 8, 7, 8, 9, 8, 7, 8]
    assert tile([7, 8, 9], 9, "symmetric")[0, 8:].tolist() == [7, 7, 8, 9, 9, 8, 7, 7, 8, 9, 9]
    assert tile([[4, 6]], 2, "reflect").tolist() == [[[4, 6]] * 5]


def test_a_fill_is_exact_or_refused():
    assert Tiling((1,), 2, fill=2**60 + 1).split(np.array([5])).tolist() == [[5, 2**60 + 1]]
    assert_same(
        Tiling((2,), 2, halo=1, fill=7).split(np.array([1, 258], ">u2")), np.array([[7, 1, 258, 7]], ">u2")
    )
    with pytest.raises(ValueError, match="uint8 cannot hold -1"):
        Tiling((1,), 2, fill=-1).split(np.ones(1, np.uint8))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "uint64"])
def test_integers_come_back_exactly(dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    image = np.array([high, low, high - 1, low + 1, high // 3] * 5, dtype)
    grid = Tiling(image.shape, 6, step=2)
    assert_same(grid.merge(grid.split(image), "hann"), image)


@pytest.mark.parametrize(
    ("dtype", "blend", "way"),
    [
        ("float32", "hann", "eager"),
        ("float32", "hann", "jit"),
        ("float64", "mean", "accumulator"),
        ("float64", np.arange(7) * 1e300, "eager"),
        ("float64", np.arange(7) * 1e-300, "jit"),
    ],
)
def test_the_largest_floats_stay_finite(dtype, blend, way):
    largest = np.finfo(dtype).max
    image = np.array([largest, -largest, 1, np.inf, -np.inf, np.nan] * 9, dtype)
    grid = Tiling(image.shape, 7, step=2)

    def merge(tiles):
        if way != "accumulator":
            return grid.merge(tiles, blend)
        accumulator = grid.accumulator(blend=blend)
        accumulator.add(range(len(grid)), tiles)
        return accumulator.finish()

    back = (jittir.jit(merge) if way == "jit" else merge)(grid.split(image))
    np.testing.assert_allclose(back, image, rtol=4 * np.finfo(dtype).eps)


def test_a_mean_of_integers_is_rounded():
    tiles = np.array([[255, 255, 255], [255, 255, 255], [254, 254, 254]], np.uint8)
    assert Tiling((5,), 3, step=1).merge(tiles, "mean").tolist() == [255, 255, 255, 254, 254]


def test_crop_takes_each_pixel_from_the_nearest_tile():
    tiles = np.repeat(np.arange(3), 6).reshape(3, 6)
    grid, expected = Tiling((14,), 6, step=4), [0] * 5 + [1] * 4 + [2] * 5
    assert grid.merge(tiles).tolist() == jittir.jit(lambda t: grid.merge(t))(tiles).tolist() == expected


def test_what_is_not_finite_stays_in_its_pixel():
    image, grid = np.array([1, np.inf, 2, np.nan, 3, -np.inf, 4], np.float32), Tiling((7,), 4, step=2)
    np.testing.assert_allclose(grid.merge(grid.split(image), "hann"), image, rtol=1e-6)


def test_a_model_may_change_channels_dtype_and_scale():
    image = ramp(19, 14, 3, dtype="uint8")
    grid = Tiling(image.shape, (8, 8), halo=2)
    tiles = grid.split(image)
    assert_same(grid.merge(tiles[..., :2] / 2), image[..., :2] / 2)
    assert_same(grid.merge(tiles.sum(-1)), image.sum(-1))
    assert_same(grid.merge(tiles.repeat(3, 1).repeat(2, 2), "mean"), image.repeat(3, 0).repeat(2, 1))
    assert_same(grid.merge(tiles[:, ::2, ::2].copy()), image[::2, ::2].copy())


def accumulated(grid, tiles, **options):
    accumulator = grid.accumulator(**options)
    accumulator.add(range(len(grid)), tiles)
    return accumulator.finish()


def merged_in_jit(grid, tiles, **options):
    return jittir.jit(lambda tiles: grid.merge(tiles, **options))(tiles)


@pytest.mark.parametrize("merge", [Tiling.merge, accumulated, merged_in_jit])
def test_tiles_that_lost_their_halo_are_cores(merge):
    image, grid = ramp(21), Tiling((21,), 8, halo=3)
    tiles = grid.split(image)
    assert_same(merge(grid, tiles[:, 3:-3]), image)
    assert_same(merge(grid, tiles[:, 2:-2], halo=1), image)
    assert_same(merge(grid, tiles[:, 3:-3].repeat(2, 1), halo=0), image.repeat(2))


@pytest.mark.parametrize("merge", [Tiling.merge, accumulated, merged_in_jit])
def test_a_tile_that_may_be_a_core_or_scaled_needs_its_halo_named(merge):
    image, grid = ramp(24), Tiling((24,), 8, halo=4)
    tiles = grid.split(image)
    with pytest.raises(ValueError, match="pass halo=0 if it lost its halo, or halo=4 if it was scaled"):
        merge(grid, tiles[:, 4:-4])
    assert_same(merge(grid, tiles[:, 4:-4], halo=0), image)
    assert_same(merge(grid, tiles[:, ::2], halo=4), image[::2].copy())
    with pytest.raises(ValueError, match="halo must be at least 0"):
        merge(grid, tiles, halo=-1)


def test_cores_are_told_from_channels():
    image, grid = ramp(9, 7), Tiling((9, 7), 4, halo=1)
    tiles = grid.split(image)
    for channels, kept in (4, tiles), (6, tiles[:, 1:-1, 1:-1]), (2, tiles[:, 1:-1]):
        assert_same(grid.merge(np.stack([kept] * channels, 1)), np.stack([image] * channels))
    doubled = np.stack([tiles.repeat(2, 1).repeat(2, 2)] * 4, 1)
    assert grid.merge(doubled).shape == (4, 18, 14)
    with pytest.raises(ValueError, match=r"halo=\(0, 4\) if it lost its halo"):
        Tiling((8, 8), 8, halo=4).merge(ramp(1, 8, 16))


@pytest.mark.parametrize("channels", [1, 2, 3, 8])
def test_a_model_may_add_channels_on_either_side(channels):
    image, grid = ramp(9, 7), Tiling((9, 7), 4)
    for axis in 0, 2:
        tiles = np.stack([grid.split(image) + k for k in range(channels)], axis + 1)
        assert_same(grid.merge(tiles), np.stack([image + k for k in range(channels)], axis))


def test_tiles_may_come_as_a_list():
    image, grid = ramp(7), Tiling((7,), 4, step=2)
    doubled = jittir.jit(lambda x: grid.merge([tile * 2 for tile in grid.split(x)]))
    assert_same(doubled(image), image * 2)
    assert_same(doubled.__wrapped__(image), image * 2)
    with pytest.raises(TypeError, match="masked array"):
        grid.merge([np.ma.masked_less(tile, 3) for tile in grid.split(image)])
    with pytest.raises(ValueError, match="tiles: expected items of one shape"):
        grid.merge([ramp(4), ramp(4), ramp(3)])


def test_a_model_may_drop_leading_channels():
    image = ramp(2, 9, 7)
    grid = Tiling(image.shape, 4, axes=(-2, -1))
    assert_same(grid.merge(grid.split(image).max(1)), image.max(0))


@pytest.mark.parametrize("shape", [(0, 5), (3, 5), (9, 0)])
def test_grids_and_tiles_may_be_empty(shape):
    def round_trip(image):
        grid = Tiling(image.shape, (4,), tail="drop", mode="reflect", fill=9)
        return grid.merge(grid.split(image), "hann")

    image = ramp(*shape)
    assert_same(round_trip(image), np.full_like(image, 9))
    assert_same(jittir.jit(round_trip)(image), np.full_like(image, 9))


def test_any_plain_dtype_and_strides_are_moved():
    image = (ramp(9, 8) * 1j).astype(np.complex64)[::-1, ::2]
    grid = Tiling(image.shape, 4, halo=1)
    assert_same(grid.merge(grid.split(image)), image.copy())
    with pytest.raises(TypeError, match='only blend="crop" takes dtype complex64'):
        grid.merge(grid.split(image), "mean")


def test_out_may_overlap_the_input():
    memory, grid = ramp(12), Tiling((7,), 4, step=2)
    image, tiles = memory[:7], memory.reshape(3, 4)
    before = image.copy()
    assert grid.split(image, out=tiles) is tiles
    assert_same(tiles, grid.split(before))
    assert grid.merge(tiles, out=image) is image
    assert_same(image, before)


def test_a_new_size_does_not_recompile(monkeypatch):
    def round_trip(*shape):
        image, grid = ramp(*shape), Tiling(shape, 8, halo=2, mode="reflect")
        np.testing.assert_allclose(grid.merge(grid.split(image), "hann"), image, rtol=1e-6)

    round_trip(40, 50)
    monkeypatch.delattr("jittir.dispatch.dispatcher.Kernel")
    for shape in [(64, 8), (1, 1), (2, 33), (301, 5)]:
        round_trip(*shape)


def test_a_grid_made_inside_jit_serves_every_size():
    @jittir.jit(dynamic=True)
    def tiles(image):
        return Tiling(image.shape, 8, halo=2, mode="reflect").split(image) * 2

    for shape in [(40, 50), (64, 8), (1, 1), (2, 33)]:
        assert_same(tiles(ramp(*shape)), tiles.__wrapped__(ramp(*shape)))
    assert tiles.compilations == 1


def test_a_blend_inside_jit_serves_every_size():
    @jittir.jit(dynamic=True)
    def round_trip(image):
        grid = Tiling(image.shape, (4, 8), halo=(1, 0), mode="edge")
        return grid.merge(grid.split(image), "mean")

    for shape in [(40, 50), (9, 8), (1, 1)]:
        assert_same(round_trip(ramp(*shape)), ramp(*shape))
    assert round_trip.compilations == 1


def test_split_and_merge_fuse_with_their_neighbours():
    image = ramp(70, 90, 3, dtype="uint8")
    grid = Tiling(image.shape, (32, 32), halo=4, mode="reflect")
    prepare = jittir.jit(lambda x: grid.split(x).transpose(0, 3, 1, 2).astype(np.float32) / 4)
    restore = jittir.jit(lambda t: (grid.merge(t.transpose(0, 2, 3, 1)) * 4).astype(np.uint8))
    batch = prepare(image)
    assert_same(batch, np.ascontiguousarray(prepare.__wrapped__(image)))
    assert_same(restore(batch), image)
    for script in prepare.kernel(image).script(), restore.kernel(batch).script():
        assert "alloc_buffer" not in script


def test_deep_overlaps_work_inside_jit():
    grid, noise = Tiling((50,), 20, step=1), np.random.default_rng(0).random((31, 20))
    expected = oracle.merged(noise, (50,), grid.origins, (20,), (0,), (0,), "gaussian", 0)
    np.testing.assert_allclose(jittir.jit(lambda t: grid.merge(t + 1, "gaussian") - 1)(noise), expected)


def test_a_grid_describes_itself():
    grid = pickle.loads(pickle.dumps(Tiling((10, 7, 3), (6, 4), halo=1, tail="shift", mode="edge")))
    assert (len(grid), grid.counts, grid.axes, grid.tile_shape) == (4, (2, 2), (0, 1), (8, 6, 3))
    assert grid.origins.tolist() == [[0, 0], [0, 3], [4, 0], [4, 3]]
    assert repr(grid) == (
        "<Tiling of (10, 7, 3) into 2 x 2 tiles of (8, 6, 3): "
        "size=(6, 4), halo=(1, 1), step=(6, 4), axes=(0, 1), tail='shift', mode='edge'>"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (4, 0)}, "axis 1: size must be at least 1, got 0"),
        ({"size": 4, "halo": -1}, "axis 0: halo must be at least 0, got -1"),
        ({"size": 4, "step": 0}, "axis 0: step must be at least 1, got 0"),
        ({"size": 4, "step": (4, 2**62)}, "axis 1: step must be at most"),
        ({"size": 4, "tail": "error"}, r"axis 1: tiles of size 4 and step 4 do not fit length 7 \(3 left"),
        ({"size": 8, "tail": "shift"}, "axis 1: length 7 is less than the tile size 8"),
        ({"size": (4, 4, 4)}, "axis 2 is out of range"),
        ({"size": (4, 4), "halo": (1,)}, r"halo: expected a value for each of the axes \(0, 1\)"),
        ({"size": 4, "axes": (1, -1)}, "different axes"),
        ({"size": 4, "tail": "wrap"}, "tail: expected one of"),
        ({"size": 4, "mode": "mirror"}, "mode: expected one of"),
    ],
)
def test_bad_geometry_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        Tiling((12, 7), **options)


def test_bad_calls_are_explained_and_write_nothing():
    grid, tiles, out = Tiling((7,), 4, step=2), ramp(3, 4), np.zeros(7, np.float32)
    with pytest.raises(ValueError, match=r"axis 0: the grid was made for a length of 7.*\(8,\)"):
        grid.split(ramp(8))
    with pytest.raises(TypeError, match=r"size: expected an integer, got 2\.5"):
        Tiling((7,), 2.5)
    with pytest.raises(TypeError, match="shape: expected the shape of an image"):
        Tiling(tiles, 2)
    with pytest.raises(ValueError, match="pass the halo that is left as halo="):
        Tiling((12,), 4, halo=3).merge(ramp(3, 6))
    with pytest.raises(TypeError, match="out: expected dtype float64"):
        grid.merge(tiles.astype(float), out=out)
    for arguments, message in [
        ((tiles[:2],), "expected 3 tiles"),
        ((ramp(3, 5),), "axis 0: the tiles have length 5, and the grid's have 4"),
        ((ramp(3, 1),), "the factor 4 does not divide the step 2"),
        ((tiles, "median"), "blend: expected one of"),
        ((tiles, np.ones(3)), r"weights of shape \(4,\)"),
        ((tiles, np.array([1, -1.0, 1, 1])), "finite and not negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            grid.merge(*arguments, out=out)
    assert not out.any()


@pytest.mark.parametrize(("tail", "step"), [("pad", 3), ("shift", 2), ("drop", 5), ("shift", 9)])
def test_a_long_signal_is_blended_in_pieces_with_the_weights_of_a_short_one(tail, step):
    for length in (*range(7, 80, 5), 4500):
        grid = Tiling((length,), 7, halo=1, step=step, tail=tail)
        noise = np.random.default_rng(length).random((len(grid), 9))
        expected = oracle.merged(noise, (length,), grid.origins, (7,), (1,), (0,), "hann", 0)
        np.testing.assert_allclose(grid.merge(noise, "hann"), expected)


def test_calls_on_plain_arrays_work_inside_a_jitted_function():
    image, grid = ramp(9, 8), Tiling((9, 8), 4, halo=1)

    @jittir.jit(strict=True)
    def shifted(x):
        return x + grid.merge(grid.split(np.arange(72.0).reshape(9, 8)), "max")

    assert_same(shifted(image), shifted.__wrapped__(image))


def test_a_deep_blend_adds_each_row_of_a_tile_in_a_loop_of_whole_registers():
    grid = Tiling((24, 24, 128), (16, 16, 64), step=(4, 4, 48), tail="shift")
    x = np.random.default_rng(0).integers(0, 99, grid.shape).astype(np.float32)
    jitted, tiles = jittir.jit(lambda tiles: grid.merge(tiles, "mean")), grid.split(x)
    np.testing.assert_allclose(jitted(tiles), x, rtol=1e-5)
    lines = jitted.kernel(tiles).script().splitlines()
    assert sum("tiles_flat[" in line and "T.decl_buffer" not in line for line in lines) == 1
