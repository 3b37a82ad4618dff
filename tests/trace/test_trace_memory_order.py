"""Views and copies are numpy's, for arrays that lie in memory in any way."""

import copy
import random

import numpy as np
import pytest

import jittir
from tests.trace.numpy_oracle import ROUNDS, agree, cases, function_of


def layouts(shape):
    """Equal arrays with different strides."""
    x = np.arange(float(np.prod(shape))).reshape(shape)
    cropped, spaced = (
        np.zeros([n + 1 for n in shape])[1:, 1:, 1:],
        np.zeros([2 * n for n in shape])[::2, ::2, ::2],
    )
    cropped[...] = spaced[...] = x
    rotated = x.transpose(1, 2, 0).copy().transpose(2, 0, 1)
    return [x, np.asfortranarray(x), rotated, x[::-1].copy()[::-1], cropped, spaced]


NEW = cases("""
@ + 1  |  @ * @[::-1]  |  @ + @.copy()
np.negative(@, order=?)  |  @.copy(?)  |  np.copy(@)  |  copy.copy(@)
@.astype('f4', ?)  |  np.full_like(@, 3, order=?)
np.where(@ > 2, @, 0)  |  np.pad(@, 1)  |  np.roll(@, 1, 0)
np.concatenate([@, @])  |  np.stack([@, @], -1).sum(0)  |  @[..., [0, 0]]
np.tile(@, 1)  |  @ ** 2  |  @.clip(1, 9)
np.array(@, order=?, like=x)  |  np.broadcast_to(@, (2, *@.shape)).copy('K')[0]
@.flatten(?)  |  np.triu(@)
""")
VIEW_OR_COPY = cases("""
@.T  |  @.T  |  np.moveaxis(@, 0, -1)  |  @[::-1]
@[..., ::2]  |  @[:1]  |  @[None]  |  @.reshape(-1)  |  @.ravel(?)
@.reshape(-1, @.shape[-1], order=?)
@.reshape(@.shape[::-1], order=?)  |  @.reshape(@.shape[0], -1, copy=False)
@.astype(@.dtype, ?, copy=False)
np.asarray(@, order=?, like=x)  |  np.asarray(@, order=?, copy=False, like=x)
np.ascontiguousarray(@, like=x)
np.asfortranarray(@, like=x)  |  @.reshape(@.shape[0], -1, order=?, copy=True)
""")


def random_program(rng):
    """Derives arrays from a new one, writes to some, and returns them all."""
    steps = [rng.choice(NEW), *[rng.choice(rng.choice([NEW, *[VIEW_OR_COPY] * 4])) for _ in range(3)]]
    names, lines = ["x"], []
    for number, step in enumerate(steps):
        step = step.replace("@", names[-1]).replace("?", repr(rng.choice("CFAK")))
        names.append(f"a{number}")
        lines.append(f"{names[-1]} = {step}")
    writes = [f"{name}[...] += {100 << k}" for k, name in enumerate(rng.sample(names[1:], 2))]
    return "; ".join([*lines, *writes, ", ".join(names[1:])])


@pytest.mark.parametrize("seed", range(60 * ROUNDS))
def test_writes_show_through_as_in_numpy(seed):
    rng = random.Random(seed)
    jitted = jittir.jit(function_of("x", random_program(rng), copy=copy), dynamic=seed % 2 == 1)
    # One function meets several layouts, so a missing guard shows as a trace that is wrongly reused.
    for shape in rng.sample([(2, 3, 2), (3, 1, 2), (2, 2, 2), (1, 1, 3)], 2):
        for x in rng.sample(layouts(shape), 3):
            agree(jitted, x, compiled=False)


def test_native_entries_do_not_mix_up_layouts():
    jitted = jittir.jit(function_of("x", "y = x + 1; y.reshape(-1)[0] = -5; y"))
    for x in layouts((2, 3, 4)) * 2:
        for _ in range(3):
            agree(jitted, x, compiled=True)


def test_a_function_that_writes_nothing_has_one_trace_for_all_layouts():
    jitted = jittir.jit(lambda x: (x * 2).astype(float, "C", copy=False).reshape(-1).ravel())
    for x in layouts((2, 3, 4)):
        agree(jitted, x, compiled=True)
    [traces] = jitted._dispatcher.kinds.values()
    assert len(traces.specializations) == 1


FORTRAN = """
(x * 2).copy(order='F')  |  np.copy(x, 'F')  |  x.astype('f4', order='F')  |  np.add(x, 1, order='F')
np.ones_like(x, order='F')  |  np.zeros((2, 3), order='F', like=x)  |  x.reshape(4, 6, order='F')
np.asfortranarray(x, like=x)  |  x.copy('F') * 2  |  jit(lambda y: y.copy('F'))(x)
"""


@pytest.mark.parametrize("source", cases(FORTRAN))
def test_an_explicit_fortran_order_reaches_the_result(source):
    jitted, x = jittir.jit(function_of("x", source, jit=jittir.jit)), layouts((2, 3, 4))[0]
    expected = jitted.__wrapped__(x)
    for _ in range(4):
        result = jitted(x)
        assert result.flags.f_contiguous
        np.testing.assert_array_equal(result, expected)
    np.testing.assert_array_equal(jitted(x, out=np.full(expected.shape, -1, expected.dtype)), expected)


@pytest.mark.parametrize("source", cases("x + 1  |  x.T  |  x.copy('F').copy()  |  x.copy('F').T"))
def test_other_results_are_c_contiguous(source):
    assert jittir.jit(function_of("x", source))(layouts((2, 3, 4))[1]).flags.c_contiguous


def test_an_own_out_parameter_has_its_real_strides():
    def clear(x, out):
        out.ravel()[...] = 0
        out += x
        return out

    for ours, numpys in zip(layouts((2, 3, 4)), layouts((2, 3, 4)), strict=True):
        np.testing.assert_array_equal(jittir.jit(clear)(np.ones(4), ours), clear(np.ones(4), numpys))


def written_through_ravel(a, b):
    y = a.T * 2 + b
    y.ravel()[0] = -7
    return y


@pytest.mark.parametrize("function", [written_through_ravel, lambda a, b: (a.T * 2 + b).ravel("K")])
def test_an_order_that_depends_on_a_reused_temporary_is_left_to_numpy(function):
    large, small = np.arange(40_000.0).reshape(200, 200), np.arange(36.0).reshape(6, 6)
    with pytest.warns(jittir.FallbackWarning, match="reuses a temporary"):
        assert np.array_equal(jittir.jit(function)(large, large * 3), function(large, large * 3))
    for a, b in [(small, small * 3), (large, large.T * 3), (large, large[:1])]:
        assert np.array_equal(jittir.jit(function, strict=True)(a, b), function(a, b))


def sorted_and_written(a):
    y = np.sort(a * 2)
    y.ravel()[0] = -7
    return y


@pytest.mark.parametrize("function", [sorted_and_written, lambda a: np.sort(a * 2).ravel("K")])
def test_an_order_that_a_host_step_would_lose_is_left_to_numpy(function):
    a, jitted = np.random.default_rng(0).random((60, 70)), jittir.jit(function)
    assert np.array_equal(jitted(a), function(a))
    with pytest.warns(jittir.FallbackWarning, match="host step's operand"):
        assert np.array_equal(jitted(a.T.copy().T), function(a.T.copy().T))
