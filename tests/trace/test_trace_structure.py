"""What traced code compiles to: one pass, no checks in its loops, and a size in step with the source."""

import numpy as np
import pytest

import jittir
from jittir.ir.index import Checked
from jittir.ir.stmt import Allocate, Assert
from jittir.ir.traverse import walk, walk_statements
from tests.support.jitted import ramp
from tests.support.kernels import function, loops, stores
from tests.support.memory import guarded
from tests.trace.numpy_oracle import ROUNDS, agree, function_of

SCRATCH_BYTES = 1 << 16
"""The most that the block of a transpose takes. Every array below is larger."""


def stencil(x):
    padded, (height, width) = np.pad(x, 1, "edge"), x.shape
    return sum(padded[i : i + height, j : j + width] for i in range(3) for j in range(3)) / 9


def tiles(x):
    padded = np.pad(x, [(0, -extent % 8) for extent in x.shape])
    return padded.reshape(padded.shape[0] // 8, 8, padded.shape[1] // 8, 8).swapaxes(1, 2)


def twelve_ops(x):
    x = np.pad(x, 2, "reflect")[1:, ::-1]
    x = np.pad(x.T, (3, 1), "reflect").astype(np.float32) * 0.5
    x = np.pad(np.flip(x, 0), (1, 4), "reflect")[:, 2:]
    return np.clip(x + 1, 2, 40).T


def lowered(jitted, *args):
    return jitted.kernel(*args)._family.contiguous.lowered


def assert_one_unchecked_pass(func):
    for stmt in walk_statements(func.body):
        if isinstance(stmt, Allocate):
            count = stmt.buffer.size.value
            assert count is not None and count * stmt.buffer.dtype.itemsize <= SCRATCH_BYTES, stmt.buffer
    assert loops(func)
    assert not any(isinstance(node, Checked | Assert) for loop in loops(func) for node in walk(loop))


WORKLOADS = {
    "border": ("np.pad(x, 2, constant_values=7)", (150, 170), "f4"),
    "mirror": ("np.pad(x, ((5, 5), (5, 5), (0, 0)), 'reflect')", (150, 170, 3), "u1"),
    "rows": ("np.pad(np.pad(x, (0, -x.size % 5)).reshape(-1, 5), ((0, 0), (0, 3)))", (20_003,), "f4"),
    "planes": (
        "np.pad(x, ((4, 4), (0, 0), (0, 0))).transpose(2, 0, 1).astype('f4') / 255",
        (150, 170, 3),
        "u1",
    ),
    "tiles": ("tiles(x)", (150, 170), "f4"),
    "untile": ("x.swapaxes(1, 2).reshape(x.shape[0] * x.shape[2], -1)[:-3, :-5]", (9, 11, 16, 16), "f4"),
    "crop": ("x[3:-3, 1::2]", (300, 170), "f4"),
    "halos": ("windows(np.pad(x, 4, 'reflect'), (40, 40))[::32, ::32]", (192, 192), "u2"),
    "transpose": ("x.T", (256, 256), "f4"),
    "stencil": ("stencil(x)", (150, 170), "f4"),
    "pooling": ("windows(np.pad(x, 1), (3, 3))[::2, ::2].max((2, 3))", (300, 340), "f4"),
}


QUICK_WHEN_DYNAMIC = ("border", "mirror", "rows", "tiles", "untile", "crop")


@pytest.mark.parametrize(
    ("name", "dynamic"),
    [(name, False) for name in WORKLOADS]
    + [(name, True) for name in (WORKLOADS if ROUNDS > 1 else QUICK_WHEN_DYNAMIC)],
)
def test_workload_is_one_pass_without_checks(name, dynamic):
    source, shape, dtype = WORKLOADS[name]
    x = guarded(ramp(*shape, dtype=dtype))
    jitted = jittir.jit(function_of("x", source, tiles=tiles, stencil=stencil), dynamic=dynamic)
    agree(jitted, x, compiled=True)
    func = lowered(jitted, x)
    assert bool(func.sizes) == dynamic
    assert_one_unchecked_pass(func)


@pytest.mark.parametrize("dynamic", [False, True])
def test_stacked_reflections_stay_small(dynamic):
    jitted, x = jittir.jit(twelve_ops, dynamic=dynamic), ramp(150, 170, dtype="u1")
    agree(jitted, x, compiled=True)
    func = lowered(jitted, x)
    assert_one_unchecked_pass(func)
    assert len(stores(func)) <= 64
    assert len(set(walk(func.body))) <= 3000


def test_code_grows_in_step_with_the_chain():
    def nodes(stages):
        source = "x = np.pad(x[1:] * 0.5 + 1, (0, 1), 'constant'); " * stages + "x"
        jitted = jittir.jit(function_of("x", source), dynamic=True)
        agree(jitted, ramp(50), compiled=True)
        return len(set(walk(lowered(jitted, ramp(50)).body)))

    assert nodes(20) <= 6 * nodes(5)


def test_many_sizes_take_few_compilations():
    jitted, random = jittir.jit(lambda x: tiles(x).astype(np.float32)), np.random.default_rng(0)
    for shape in random.integers(1, 90, (200, 2)):
        agree(jitted, ramp(*shape, dtype="u1"), compiled=True)
    assert jitted.compilations <= 4


def test_rounding_a_size_up_with_numpy_keeps_it_symbolic():
    jitted = jittir.jit(lambda x: np.pad(x, (0, int(np.ceil(x.size / 8)) * 8 - x.size)), dynamic=True)
    for size in (17, 18, 24, 25, 30):
        agree(jitted, ramp(size), compiled=True)
    assert jitted.compilations == 1


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("traced_for", "called_with"), [(300, 5), (5, 300)])
def test_the_kernel_of_a_sum_takes_sizes_that_jit_would_sum_another_way(axis, traced_for, called_with):
    kernel = jittir.jit(lambda x: x.sum(axis), dynamic=True).kernel(ramp(traced_for, traced_for))
    x = ramp(called_with, called_with)
    np.testing.assert_allclose(kernel(x), x.sum(axis), rtol=1e-5)


@pytest.mark.parametrize(
    "move", [lambda x: x[:: 10**30], lambda x: x[:: -(10**30)], lambda x: np.roll(x, 10**30)]
)
def test_a_step_or_shift_beyond_64_bits_compiles(move):
    agree(jittir.jit(move, dynamic=True), ramp(7), compiled=True)


def test_a_bad_index_is_found_before_anything_is_written():
    jitted = jittir.jit(lambda table, indices: (table + 1, table[indices]))
    table, indices = ramp(40), np.arange(40) - 20
    agree(jitted, table, indices, compiled=True)
    for bad in (40, -41, 2**62, -(2**63)):
        indices[-1], out = bad, (np.zeros_like(table), np.zeros_like(table))
        with pytest.raises(IndexError):
            jitted(table, indices, out=out)
        assert not np.any(out)


def test_a_byte_needs_no_check_against_a_full_table():
    jitted, table, x = (
        jittir.jit(lambda table, x: table[x]),
        ramp(256),
        np.arange(256).astype("u1")[::-1].copy(),
    )
    agree(jitted, table, x, compiled=True)
    assert_one_unchecked_pass(lowered(jitted, table, x))


def test_a_kernel_is_inlined_and_fused():
    double = jittir.compile(
        function("A: float32[n]; B: float32[n]", "for i in range(n):\n    B[i] = A[i] * 2")
    )
    jitted = jittir.jit(lambda x: double(np.pad(x, 1))[::-1] + 1, dynamic=True)
    for size in (5, 40):
        agree(jitted, ramp(size), compiled=True)
    assert jitted.compilations == 1
    assert_one_unchecked_pass(lowered(jitted, ramp(5)))


@pytest.fixture(scope="module")
def scan():
    body = "for i in range(1, n):\n    A[i] = A[i] + A[i - 1] * T.Cast('float32', k)"
    return jittir.compile(function("A: float32[n]; k: int32", body))


@pytest.mark.parametrize(
    "source",
    [
        "y = x.copy(); scan(y[::-2], 3); y",
        "y = x + 1; before = y * 2; scan(A=y, k=x.shape[0]); before, y",
        "y = x.copy(); scan(y, 1); scan(y, 2); y, y[1:]",
        "scan(x.astype('f8'), 1)",
        "scan(x[None].copy(), 1)",
        "scan(x.copy())",
    ],
)
def test_a_kernel_writes_through_views(source, scan):
    for dynamic in (False, True):
        agree(function_of("x", source, scan=scan), ramp(7), dynamic=dynamic)
