import tracemalloc

import numpy as np
import pytest

from jittir import Tiling
from tests.support.jitted import assert_same, ramp


class Slices:
    """A source that only slices, and notes the most that was read at once."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.most = array, array.shape, array.dtype, 0

    def __getitem__(self, key):
        assert all(type(part) is slice and 0 <= part.start <= part.stop for part in key)
        self.most = max(self.most, self._array[key].size)
        return self._array[key].copy()


def test_memory_maps_need_no_more_memory_than_a_batch(tmp_path):
    def process(side, measure):
        image = np.memmap(tmp_path / f"in{side}", np.float32, "w+", shape=(side, side))
        out = np.memmap(tmp_path / f"out{side}", np.float32, "w+", shape=(side, side))
        image[...] = ramp(side, side)
        grid = Tiling(image.shape, 64, halo=4, mode="reflect")
        if measure:
            tracemalloc.start()
        accumulator = grid.accumulator(out, "hann")
        for indices, tiles in grid.batches(image, 4):
            accumulator.add(indices[::-1], tiles[::-1] * 2)
        assert accumulator.finish() is out
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        np.testing.assert_allclose(np.fromfile(out.filename, np.float32), image.ravel() * 2, rtol=1e-6)
        return peak / image.nbytes

    for _ in range(2):  # Compiling takes memory too, and a kernel's second call builds its entry.
        process(300, False)
    assert 0 < process(1500, True) < 0.2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in1500", "in300", "out1500", "out300"]


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_a_source_that_only_slices_is_read_by_regions(mode):
    for shape in (33, 18), (3, 41), (1, 9):
        image, grid = ramp(*shape), Tiling(shape, (8, 5), halo=2, mode=mode)
        source = Slices(image)
        assert_same(np.concatenate([tiles for _, tiles in grid.batches(source, 4)]), grid.split(image))
        assert source.most <= 13 * 10


def test_hdf5(tmp_path):
    image, grid = ramp(33, 18), Tiling((33, 18), 8, halo=2, mode="reflect")
    with pytest.importorskip("h5py").File(tmp_path / "image.h5", "w") as file:
        assert_same(grid.split(file.create_dataset("image", data=image)), grid.split(image))


def test_zarr():
    image, grid = ramp(33, 18), Tiling((33, 18), 8, halo=2, mode="reflect")
    assert_same(grid.split(pytest.importorskip("zarr").array(image, chunks=(16, 16))), grid.split(image))


def test_progress_is_reported(capsys):
    reports, grid = [], Tiling((20,), 4)
    batches = grid.batches(ramp(20), 2, progress=lambda *numbers: reports.append(numbers))
    assert [indices.tolist() for indices, _ in batches] == [[0, 1], [2, 3], [4]]
    assert reports == [(0, 5), (2, 5), (4, 5), (5, 5)]
    pytest.importorskip("rich")
    list(grid.batches(ramp(20), 2, progress=True))
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"out": "hann"}, TypeError, "out: expected a numpy array"),
        ({"out": np.broadcast_to(0.0, 7)}, ValueError, "out: expected a writable"),
        ({"out": np.zeros(7, np.uint8), "fill": -1}, ValueError, "uint8 cannot hold -1"),
        ({"blend": None}, ValueError, "blend: expected one of"),
        ({"blend": [1, np.nan, 1, 1]}, ValueError, "finite and not negative"),
        ({"scratch": "no such folder"}, NotADirectoryError, "scratch: there is no folder"),
    ],
)
def test_an_accumulator_is_refused_before_any_tile_is_computed(options, error, message):
    with pytest.raises(error, match=message):
        Tiling((7,), 4).accumulator(**options)


def test_a_refused_batch_changes_nothing():
    image, grid = np.array([2**62 + k for k in range(7)]), Tiling((7,), 4, step=2)
    tiles, accumulator = grid.split(image), grid.accumulator(blend="mean")
    accumulator.add([2], tiles[2:])
    for indices, batch, error, message in [
        ([0, 2], tiles[:2], ValueError, "tile 2 is added twice"),
        ([1, 1], tiles[:2], ValueError, "tile 1 is added twice"),
        ([0, 3], tiles[:2], IndexError, "no tile 3 in a grid of 3"),
        ([0], tiles[:2], ValueError, "an index for each tile"),
        ([0.0], tiles[:1], TypeError, "expected integers"),
        ([0], tiles[:1] / 2, ValueError, "as at first"),
    ]:
        with pytest.raises(error, match=message):
            accumulator.add(indices, batch)
    with pytest.raises(ValueError, match="2 of 3 tiles have not been added; the first is tile 0"):
        accumulator.finish()
    accumulator.add([1, 0], tiles[[1, 0]])
    assert_same(accumulator.finish(), image)
    assert_same(accumulator.finish(), image)


@pytest.mark.parametrize("blend", ["crop", "max", "mean", "hann"])
def test_a_batch_that_is_interrupted_never_counts_twice(blend, monkeypatch):
    grid = Tiling((12,), 4, halo=2)
    tiles = np.arange(24, dtype=np.float32).reshape(3, 8)
    accumulator = grid.accumulator(blend=blend)
    add_batch = accumulator._add_batch

    def interrupted(numbers, batch):
        add_batch(numbers[:1], batch[:1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(accumulator, "_add_batch", interrupted)
        accumulator.add([0, 1, 2], tiles)
    if blend in ("crop", "max"):
        accumulator.add([0, 1, 2], tiles)
        assert np.array_equal(accumulator.finish(), grid.merge(tiles, blend))
    else:
        for again in (lambda: accumulator.add([0, 1, 2], tiles), accumulator.finish):
            with pytest.raises(RuntimeError, match="interrupted"):
                again()
