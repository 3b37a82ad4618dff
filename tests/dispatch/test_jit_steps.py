"""Host steps: calls between kernels, branches on data and on draws, and doing nothing twice."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jittir
from jittir.kernel import Kernel
from tests.support.jitted import assert_same, check, ramp


def stream(function, inputs):
    """The results, and where both generators stand afterwards."""
    np.random.seed(1), random.seed(1)
    results = [function(x) for x in inputs]
    return [np.ascontiguousarray(each) for each in results], np.random.rand(), random.random()


def kernels_in(text):
    return [line.strip() for line in text.splitlines() if line.startswith("  kernel")]


def augment(image):
    padded = np.pad(image, 2, "reflect")
    top, left = np.random.randint(0, padded.shape[0] - 8), random.randrange(padded.shape[1] - 8)
    crop = padded[top : top + 8, left : left + 8]
    return (crop[:, ::-1] if random.random() < 0.5 else crop) * 2


def test_random_offsets_and_a_coin_cost_one_kernel_for_each_side():
    f, images = jittir.jit(augment), [ramp(12, 14)] * 40
    assert_same(stream(f, images), stream(augment, images))
    assert f.compilations == 2
    images = [ramp(13 + k, 15 + 2 * k) for k in range(20)]
    assert_same(stream(f, images), stream(augment, images))
    assert f.compilations == 4


def test_a_tree_of_coins_makes_each_draw_once():
    def flips(x):
        for axis in range(3):
            if np.random.rand() < 0.5:
                x = np.flip(x, axis)
        return x + random.random()

    f, inputs = jittir.jit(flips), [ramp(2, 3, 4)] * 80
    assert_same(stream(f, inputs), stream(flips, inputs))
    assert f.compilations == 8


def test_a_branch_on_data_shares_the_kernel_of_its_test(monkeypatch):
    f = jittir.jit(lambda x: np.pad(x / 4 if x.max() > 1 else x, 1))
    for scale in (1, 0.001, 1, 0.001):
        check(f, ramp(5) * np.float32(scale))
    assert f.compilations == 3
    calls = []
    for kernel in list(f._dispatcher._kernels.values()):
        monkeypatch.setattr(
            kernel, "__call__", lambda *args, run=kernel.__call__: calls.append(1) or run(*args)
        )
    f(ramp(5)), f(ramp(5) / 1000)
    assert len(calls) == 4


def test_a_view_goes_to_a_step_without_a_kernel():
    def stretch(x):
        low, high = np.percentile(x[::2, 1:].T, (10, 90))
        return np.clip((x - low) / (high - low), 0, 1)

    f = jittir.jit(stretch)
    for shape in [(6, 7), (8, 9), (10, 5), (3, 11)]:
        check(f, ramp(*shape))
    assert f.compilations == 2
    text = f.explain(ramp(6, 7))
    assert len(kernels_in(text)) == 1
    assert "host step np.percentile" in text and "np.percentile(x[::2, 1:].T" in text


def test_results_of_changing_shape_become_symbolic():
    f = jittir.jit(lambda x: np.pad(np.unique(x // 3), 1) * 2)
    for period in range(4, 30, 3):
        check(f, np.arange(40) % period)
    assert f.compilations == 3


def test_a_costly_stage_is_stored_and_a_cheap_one_is_computed_again():
    def costly(x):
        y = np.exp(np.sin(x)) + np.cos(x)
        return y / 2 if y.max() > 1 else y

    def cheap(x):
        y = x * 2 + 1
        return y / 2 if y.max() > 1 else y

    for function, outputs in (costly, 2), (cheap, 1):
        f = jittir.jit(function)
        np.testing.assert_allclose(f(ramp(50)), function(ramp(50)), rtol=1e-5)
        first, _ = kernels_in(f.explain(ramp(50)))
        assert first.count("out") == outputs


def test_a_step_sees_writes_to_an_argument_which_are_made_once():
    def f(x):
        x[1:] += 1
        x *= np.sort(x)[-2]
        if x.sum() > 500:
            x[0] = -1
        return x

    jitted = jittir.jit(f)
    for scale in (1, 9, 1, 9):
        x = ramp(5) * scale
        assert jitted(x) is x
        assert_same(x, f(ramp(5) * scale))


def test_an_integer_from_data_is_a_run_time_offset():
    f = jittir.jit(lambda x: np.roll(x, int(np.searchsorted(np.sort(x), 7))) + np.unique(x).size)
    for k in range(1, 7):
        check(f, ramp(12) * k % 13)
    assert f.compilations <= 4


def test_a_number_that_python_keeps_needing_becomes_a_step():
    f = jittir.jit(lambda x, s: x * math.gamma(s))
    for k in range(1, 30):
        check(f, ramp(3), k / 3)
    assert f.compilations <= 4


def test_a_step_that_writes_to_its_operand():
    def f(x):
        y = x * 2
        np.fill_diagonal(y, 0)
        np.put(y[1], [0, 2], 7)
        return y + 1

    with pytest.warns(jittir.FallbackWarning, match="writes to an array"):
        check(jittir.jit(f), ramp(3, 3))


@pytest.mark.parametrize(
    "rest",
    [
        lambda x: np.random.Generator(np.random.PCG64(random.getrandbits(8))).permutation(x),
        lambda x: (np.random.shuffle(y := x + 1), y)[1],
        lambda x: (random.shuffle(order := [0, 1, 2, 3]), x[order])[1],
    ],
)
def test_a_step_that_cannot_be_modelled_repeats_nothing(rest):
    def f(x):
        return rest(x + np.random.rand(4) + next(counter))

    counter = itertools.count()
    expected = stream(f, [ramp(4)] * 5)
    counter = itertools.count()
    with pytest.warns(jittir.FallbackWarning):
        assert_same(stream(jittir.jit(f), [ramp(4)] * 5), expected)


def test_a_step_that_raises_is_made_once():
    def f(x):
        return x + next(numbers) + next(numbers)

    numbers, jitted = iter(range(5)), jittir.jit(f)
    assert [jitted(ramp(1))[0] for _ in range(2)] == [2, 6]
    with pytest.raises(StopIteration):
        jitted(ramp(1))


def test_out_in_a_call_in_parts():
    for function in (lambda x: np.sort(-x) + 1, lambda x: np.sort(-x)):
        f = jittir.jit(function)
        for _ in range(3):
            out = np.full(4, np.nan, "f4")
            assert f(ramp(4), out=out) is out
            assert_same(out, function(ramp(4)))


def test_explaining_draws_nothing():
    f = jittir.jit(augment)
    for _ in range(2):
        states = random.getstate(), np.random.get_state()[2]
        text = f.explain(ramp(12, 14))
        assert (random.getstate(), np.random.get_state()[2]) == states
        assert text.count("host step") == 3 and len(kernels_in(text)) == 1
        f(ramp(12, 14))
    numbers = itertools.count()
    assert "next" in jittir.jit(lambda x: x + next(numbers)).explain(ramp(2))
    assert next(numbers) == 0


def test_one_kernel_has_no_steps():
    for function in (augment, lambda x: np.unique(x), lambda x: x if x.any() else -x):
        with pytest.raises(jittir.TraceError):
            jittir.jit(function, strict=True)(ramp(12, 14))
        f = jittir.jit(function)
        f(ramp(12, 14))
        with pytest.raises(jittir.TraceError):
            f.kernel(ramp(12, 14))
    assert isinstance(jittir.jit(lambda x: x * np.random.default_rng(0).random(3)).kernel(ramp(3)), Kernel)


def test_a_random_resized_crop_has_run_time_sizes():
    def crop(image):
        area = image.shape[0] * image.shape[1] * random.uniform(0.3, 0.5)
        ratio = math.exp(random.uniform(math.log(0.75), math.log(1.3)))
        w, h = round(math.sqrt(area * ratio)), int(math.sqrt(area / ratio))
        top, left = random.randint(0, image.shape[0] - h), random.randint(0, image.shape[1] - w)
        return image[top : top + h, left : left + w] * math.cos(ratio)

    f, images = jittir.jit(crop), [ramp(30, 32)] * 30
    assert_same(stream(f, images), stream(crop, images))
    assert f.compilations == 1


def test_the_truth_of_a_number_from_data_has_two_traces():
    f = jittir.jit(lambda x: x + 1 if x.sum() else x - 1)
    for scale in range(12):
        check(f, ramp(3) * scale)
    assert f.compilations == 3


def test_a_speculation_on_draws_that_fails_gives_way_to_a_step():
    def shift(x):
        down, right = np.random.randint(-3, 4, 2)
        return np.roll(x, (down, right), (0, 1)) + 1

    f, images = jittir.jit(shift), [ramp(5, 6)] * 20
    assert_same(stream(f, images), stream(shift, images))
    assert f.compilations <= 3


def test_steps_of_opencv_take_lists_and_random_floats():
    cv2 = pytest.importorskip("cv2")

    def rotate(x):
        matrix = cv2.getRotationMatrix2D((4, 4), random.uniform(-10, 10), 1.0)
        turned = cv2.warpAffine(x, matrix, (8, 8), borderValue=[1, 2, 3])
        return turned * random.random()

    f, images = jittir.jit(rotate), [ramp(8, 8, 3)] * 12
    assert_same(stream(f, images), stream(rotate, images))
    assert f.compilations == 1


def test_a_library_function_with_a_step_that_fails_is_one_step():
    ndimage = pytest.importorskip("scipy.ndimage")
    f = jittir.jit(lambda x: ndimage.binary_dilation(x > 28, iterations=2) * 2)
    check(f, ramp(5, 6))


def test_a_view_from_a_step_forbids_writes_to_its_own_memory_only():
    def f(x, is_shared):
        y, z = x + 1, x * 2
        view = np.trim_zeros(y)
        (y if is_shared else z)[0] = 9
        return view + z

    check(jittir.jit(f), ramp(4), False)
    with pytest.warns(jittir.FallbackWarning, match="returns a view"):
        check(jittir.jit(f), ramp(4), True)


@pytest.mark.parametrize("strict", [False, True])
def test_a_window_that_reaches_over_the_edge_gets_another_trace(strict):
    def paint(x, corner):
        x[corner[0] : corner[0] + 4] += 1

    f = jittir.jit(paint, strict=strict)
    for top in (1, 2, 3, 6, 0, 7):
        actual, expected = ramp(8), ramp(8)
        f(actual, np.array([top])), paint(expected, np.array([top]))
        assert_same(actual, expected)
    assert f.compilations <= 2


def test_threads_share_a_tree_of_traces_and_each_keeps_its_own_draws():
    def crop(x, rng):
        top = rng.integers(0, 3)
        return (x[top : top + 4, ::-1] if rng.random() < 0.5 else x[top : top + 4]) * 2

    def work(seed):
        ours, theirs = np.random.default_rng(seed), np.random.default_rng(seed)
        for k in range(60):
            x = ramp(8, 3 + k % 5)
            assert_same(f(x, ours), crop(x, theirs))

    f = jittir.jit(crop)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert f.compilations <= 4


def test_a_step_takes_a_slice_of_constants():
    jitted = jittir.jit(lambda x: x[:, x[0] > 2] + 1)
    check(jitted, ramp(4, 6))
    assert jitted.compilations
