"""Pillow images and PyTorch tensors as arguments and results, and the workers of a data loader."""

import multiprocessing

import numpy as np
import pytest

import jittir
from tests.support.jitted import assert_same, ramp


def test_images_are_arguments_and_results():
    pillow = pytest.importorskip("PIL.Image")

    def f(sample):
        image = sample["image"].crop((1, 2, sample["image"].width, 5))
        return image.transpose(pillow.FLIP_LEFT_RIGHT), np.asarray(image) / 2, sample["image"]

    jitted = jittir.jit(f)
    for shape in [(6, 7, 3), (8, 9, 3), (9, 8, 3), (9, 8, 3), (9, 8, 3), (6, 7)]:
        sample = {"image": pillow.fromarray(ramp(*shape, dtype="uint8"))}
        actual, expected = jitted(sample), f(sample)
        assert actual[0] == expected[0] and actual[2] is sample["image"]
        assert_same(actual[1], expected[1])
    assert jitted.compilations == 3


def test_a_tensor_is_made_from_the_result_of_the_kernel():
    torch = pytest.importorskip("torch")

    def f(x):
        padded = np.pad(x, 1)
        return torch.from_numpy(padded).permute(1, 0).float() / 255, torch.tensor(x + 1, dtype=torch.int16)

    jitted = jittir.jit(f, strict=True)
    for n in (2, 3, 4, 4, 4):
        x = ramp(n, 3, dtype="uint8")
        torch.testing.assert_close(jitted(x), f(x), rtol=0, atol=0)
    assert jitted.compilations == 2
    with pytest.raises(ValueError, match="negative"):
        jittir.jit(lambda x: torch.from_numpy((x + 1)[::-1]))(x)


@pytest.mark.parametrize(
    "rest",
    ["y[0] = 9", "t.mul_(2)", "t *= 2", "t = torch.stack([t, t])", "t = t[1:]", "t = -t", "t = t + t.sum()"],
)
def test_any_other_use_of_a_tensor_runs_plain(rest):
    scope = {"torch": (torch := pytest.importorskip("torch"))}
    exec(f"def f(x):\n y = x + 1\n t = torch.from_numpy(y)\n {rest}\n return t, y", scope)
    with pytest.warns(jittir.FallbackWarning) as warned:
        actual = jittir.jit(scope["f"])(ramp(3))
    torch.testing.assert_close(actual, scope["f"](ramp(3)))
    assert len(warned) == 1


def border(x):
    return np.pad(x, 2, "edge")


def _work(shapes, counts):
    f = jittir.jit(border)
    for shape in shapes:
        assert_same(f(ramp(*shape)), border(ramp(*shape)))
    counts.put(f.compilations)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_starts_with_the_sizes_symbolic_that_changed_in_earlier_ones():
    context = multiprocessing.get_context("fork")
    counts = context.Queue()
    for shapes, expected in ([(3, 4), (5, 6)], 2), ([(7, 8), (9, 5)], 1):
        (worker := context.Process(target=_work, args=(shapes, counts))).start()
        assert counts.get(timeout=60) == expected
        worker.join()
    _work([(7, 8), (9, 5)], counts)
    assert counts.get(timeout=60) == 2


def test_a_method_of_object_may_be_called_on_none():
    def f(x):
        return x + len(object.__getattribute__(None, "__class__").__name__)

    assert_same(jittir.jit(f, strict=True)(ramp(3)), f(ramp(3)))
