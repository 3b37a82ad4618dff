"""Two memory maps of one file overlap wherever they reach the same bytes of it, and nowhere else."""

import mmap
import os
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

import jittir
from jittir.calling import memory_maps
from jittir.calling.overlap import may_overlap
from jittir.dispatch import outputs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists the files behind maps")

N = 3000
RAMP = np.arange(N, dtype=np.int64)
SHIFT = """
@T.prim_func
def shift(A: T.Buffer((2999,), "int64"), B: T.Buffer((2999,), "int64")):
    for i in range(2999):
        B[i] = A[i] + 2
"""


def stored(path):
    RAMP.tofile(path)
    return path


def memmap(path, **options):
    return np.memmap(path, np.int64, **options)


def plain(path):
    return np.asarray(memmap(path))


def from_buffer(path):
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 0), np.int64)


def linked(link):
    def opened(path):
        link(path, other := path.with_suffix(".link"))
        return memmap(other)

    return opened


@pytest.mark.parametrize(
    "opened",
    [
        memmap,
        plain,
        from_buffer,
        linked(os.link),
        linked(os.symlink),
        lambda path: as_strided(memmap(path), (N,), (8,)),
        lambda path: np.asarray(memoryview(memmap(path))),
        lambda path: np.from_dlpack(memmap(path)),
    ],
)
def test_out_may_be_another_map_of_the_input(tmp_path, opened):
    source, target = memmap(path := stored(tmp_path / "a"), mode="r"), opened(path)
    path.unlink()
    assert may_overlap(source, target) and may_overlap(target, source)
    if target.flags.writeable:  # Before numpy 2.2.5, what DLPack gives is read-only.
        jittir.jit(lambda x: x[::-1] + 1)(source, out=target)
        assert_array_equal(source, RAMP[::-1] + 1)


def test_maps_at_any_offsets_overlap_as_views_of_one_array_do(tmp_path):
    path, random = stored(tmp_path / "a"), np.random.default_rng(0)
    answers = set()
    for _ in range(100):
        mapped, views = [], []
        for first, count, step in random.integers([0, 1, 1], [N // 2, N // 2, 4], (2, 3)).tolist():
            mapped.append(memmap(path, offset=8 * first, shape=count)[::-step])
            views.append(RAMP[first : first + count][::-step])
        answers.add(answer := may_overlap(*mapped))
        assert answer == np.shares_memory(*views)
    assert answers == {False, True}


@pytest.mark.parametrize(
    "opened",
    [
        plain,
        from_buffer,
        lambda path: as_strided(plain(path), (N,), (8,)),
        lambda path: np.asarray(memoryview(from_buffer(path)[:]))[:],
    ],
)
def test_a_native_entry_takes_maps_of_two_files_and_declines_maps_of_one(tmp_path, monkeypatch, opened):
    path, other = stored(tmp_path / "a"), opened(stored(tmp_path / "b"))
    source, flip = opened(path), jittir.jit(lambda x: x[::-1] + 1)
    with monkeypatch.context() as patch:
        patch.setattr(outputs, "dense_copy", None)
        for _ in range(2):
            flip(source, out=other)
        patch.setattr(outputs, "as_output", None)  # Now the Python path would fail.
        flip(source, out=other)
    assert_array_equal(other, RAMP[::-1] + 1)
    for _ in range(3):
        expected = source[::-1] + 1
        flip(source, out=opened(path))
        assert_array_equal(source, expected)


@pytest.mark.parametrize(
    "foreign", [lambda array: np.frombuffer(bytearray(array), np.int64)[:], np.from_dlpack]
)
def test_a_native_entry_does_not_ask_python_about_memory_that_is_no_map(monkeypatch, foreign):
    source, target = foreign(RAMP[:-1].copy()), np.frombuffer(bytearray(8 * (N - 1)), np.int64)
    kernel = jittir.compile(SHIFT)
    for _ in range(3):
        kernel(source, target)
    target[:] = -1
    monkeypatch.setattr("jittir.calling.overlap.as_mapped_with", None)
    kernel(source, target)
    assert_array_equal(target, RAMP[:-1] + 2)


def test_a_native_entry_remembers_the_file_of_a_map_while_the_map_lives(tmp_path, monkeypatch):
    source, target = plain(stored(tmp_path / "a"))[:-1], plain(stored(tmp_path / "b"))[1:]
    kernel, key = jittir.compile(SHIFT), id(memory_maps._owner(target))
    for _ in range(3):
        kernel(source, target)
    target[:] = -1
    monkeypatch.setattr("jittir.calling.overlap.as_mapped_with", None)
    kernel(source, target)
    assert_array_equal(target, RAMP[:-1] + 2)
    del target
    assert key not in memory_maps.files_by_map_id


def test_a_kernel_sees_its_own_writes_through_another_map(tmp_path):
    path, kernel = stored(tmp_path / "a"), jittir.compile(SHIFT)
    for _ in range(3):
        kernel(RAMP[:-1], np.empty(N - 1, np.int64))
    kernel(plain(path)[:-1], plain(path)[1:])
    assert_array_equal(plain(path), 2 * RAMP)


@pytest.mark.parametrize("blend", ["crop", "max"])
def test_an_accumulator_may_write_to_the_file_of_its_tiles(tmp_path, blend):
    path = stored(tmp_path / "a")
    accumulator = jittir.Tiling((N,), 100).accumulator(memmap(path), blend)
    accumulator.add(range(30), memmap(path, mode="r").reshape(30, 100)[::-1])
    assert_array_equal(accumulator.finish(), RAMP.reshape(30, 100)[::-1].ravel())


def test_maps_overlap_where_the_system_does_not_name_their_files(tmp_path, monkeypatch):
    monkeypatch.setattr(memory_maps, "_MAPPINGS", tmp_path / "missing")
    first = memmap(stored(tmp_path / "a"))
    assert may_overlap(first, memmap(tmp_path / "a"))
    assert not may_overlap(first[:5], first[5:]) and not may_overlap(first, RAMP[1:])
