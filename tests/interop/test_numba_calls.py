import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jittir
from tests.support.kernels import filled, function

numba = pytest.importorskip("numba")

ROOT = Path(__file__).parents[2]
PAD = function(
    "A: float32[n, m]; B: float32[n + 2, m + 2]",
    "for i, j in T.grid(n, m):\n    B[i + 1, j + 1] = A[i, j]",
)
SCALE = function(
    "A: float32[n]; by: float32; k: int32; B: float32[n]", "for i in range(n):\n    B[i] = A[i + k] * by"
)


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (ValueError, IndexError, ZeroDivisionError) as error:
        return type(error), str(error)


def assert_alike(compiled, *arguments):
    np.testing.assert_equal(outcome(compiled, *arguments), outcome(compiled.py_func, *arguments))


@pytest.fixture(scope="module")
def pad():
    return jittir.compile(PAD)


@pytest.fixture(scope="module")
def allocating(pad):
    """One compilation for every layout."""
    return numba.njit("f4[:, ::1](f4[:, :])")(lambda x: pad(x))


@pytest.fixture(scope="module")
def scale():
    kernel = jittir.compile(SCALE)
    return numba.njit("(f4[:], f8, i8, f4[:])")(lambda a, by, k, b: kernel(a, by, B=b, k=k))


@pytest.fixture
def steps(monkeypatch):
    """What compiled code has asked of Python."""
    from jittir.interop.numba_bridge import Bridge

    asked, call = [], Bridge.__call__
    monkeypatch.setattr(Bridge, "__call__", lambda self, step, at: asked.append(step) or call(self, step, at))
    return asked


def test_outputs_are_allocated_for_every_layout(allocating):
    x = filled(40, 50)
    for view in (x, x[:3], x.T, x[::2, ::-3], x[:0], x[:, :1], x[1:2, 2:9]):
        np.testing.assert_array_equal(allocating(view), np.pad(view, 1))
    assert allocating(x).ctypes.data % 128 == 0


def test_only_unusual_calls_go_through_python(allocating, steps):
    allocating(filled(2, 2))
    steps.clear()
    allocating(filled(5, 7))
    assert steps == []
    allocating(filled(5, 7).T)
    assert steps == ["run"]


def test_errors_are_those_of_a_call_from_python(scale):
    a, b = filled(8), np.zeros(8, "float32")
    for by, k, out in [(2.0, 0, b[:7]), (2.0, 2**31, b), (1e300, 0, b), (2.0, 8, b), (2.0, -(2**31), b)]:
        assert outcome(scale, a, by, k, out) is not None
        assert_alike(scale, a, by, k, out)
    assert not b.any()
    for by in (0.1, -np.inf, np.nan):
        scale(a, by, 0, b)
        np.testing.assert_array_equal(b, a * np.float32(by))


def test_overlapping_arrays_give_the_result_in_order(scale):
    x = np.ones(40, "float32")
    scale(x[:-1], 2.0, 0, x[1:])
    np.testing.assert_array_equal(x, 2.0 ** np.arange(40))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((np.zeros((2, 2)),), "argument A: expected dtype float32, got float64"),
        ((filled(2),), "argument A: expected rank 2"),
        ((filled(2, 2), np.broadcast_to(np.float32(0), (4, 4))), "argument B: expected a writable"),
        ((1.0,), "argument A: expected an array, got float64"),
        ((), "missing argument A"),
    ],
)
def test_wrong_types_are_refused_at_compile_time(pad, arguments, message):
    with pytest.raises(numba.TypingError, match=message):
        numba.njit(lambda *given: pad(*given))(*arguments)


def test_a_kernel_for_another_machine_is_refused():
    foreign = jittir.compile(PAD, target="riscv64")
    with pytest.raises(numba.TypingError, match="cannot run"):
        numba.njit(lambda x: foreign(x))(filled(2, 2))


def test_sizes_are_solved_as_in_python(steps):
    kernel = jittir.compile(
        function(
            "A: uint8[2 * n + 1, m * n]; k: int64; M: uint8[m]; B: int32[(n - 3) // 2 + k]; C: uint8[m]",
            "for i in range((n - 3) // 2 + k):\n    B[i] = i\nfor i in range(m):\n    C[i] = M[i]",
        ).script()  # So that messages list terms in the printer's order, as they do after pickling.
    )
    call = numba.njit(lambda a, k, m: kernel(a, k, m))
    for shape, k, m in [((9, 8), 1, 2), ((5, 4), 3, 2), ((1, 0), 2, 0)]:
        assert_alike(call, filled(*shape, dtype="uint8"), k, filled(m, dtype="uint8"))
    assert steps == ["load"]
    for shape, k in [((8, 8), 1), ((9, 9), 1), ((5, 4), 0), ((19, 18), -1), ((0, 0), 1)]:
        assert_alike(call, filled(*shape, dtype="uint8"), k, filled(2, dtype="uint8"))
    with pytest.raises((MemoryError, ValueError)):
        call(filled(9, 8, dtype="uint8"), 2**60, filled(2, dtype="uint8"))


def test_narrow_scalars_records_and_rank_0():
    kernel = jittir.compile(
        """
@T.prim_func
def pick(A: T.Buffer((2,), "opaque40"), first: T.bool, k: T.int8, h: T.float64,
         B: T.Buffer((), "opaque40"), C: T.Buffer((), "float64")):
    B[()] = T.if_then_else(first, A[0], A[1])
    C[()] = T.Cast("float64", k) + h
"""
    )
    call = numba.njit(lambda a, first, k: kernel(a, first, k, 2))
    records = np.array([(1, 2.5), (3, 4.5)], [("tag", "u1"), ("value", "f4")])
    for arguments in [(records, True, -128), (records, False, 127), (records, True, 128)]:
        assert_alike(call, *arguments)
    assert_alike(call, records[::-1], True, -3)


def test_kernels_as_arguments_and_errors_that_are_caught(pad):
    @numba.njit
    def attempt(kernel, x, out):
        try:
            kernel(x, out)
        except Exception:
            return False
        return True

    out = np.zeros((4, 4), "float32")
    assert not attempt(pad, filled(2, 3), out)
    assert attempt(pad, filled(2, 2), out)
    np.testing.assert_array_equal(out, np.pad(filled(2, 2), 1))


CALLER = """
import sys
import numba, numpy as np, jittir

# The second process never makes the kernel, nor imports what numba's cached code will need.
pad = jittir.compile(sys.argv[1]) if sys.argv[1] else None

@numba.njit(cache=True)
def pad_into(image, out):
    pad(image, out)

@numba.njit(parallel=True, cache=True)
def pad_each(images, last, out):
    for k in numba.prange(len(images)):
        out[k] = pad(images[k])
        pad_into(images[k], out[k, : 1 if k == last else len(out[k])])

@numba.njit(parallel=True)
def count_padded(images, last, out):
    count = 0
    for k in numba.prange(len(images)):
        pad_into(images[k], out[k, : 1 if k >= last else len(out[k])])
        count += 1
    return count

def error_of(loop, last):
    try:
        loop(images, last, out)
    except ValueError as error:
        return repr(error)

images = np.arange(8 * 5 * 12, dtype="float32").reshape(8, 5, 12)[:, :, ::2]
out = np.ones((8, 7, 8), "float32")
if pad is None:
    # A new loop, compiled before any kernel is seen, around a caller that comes from the cache.
    assert "argument B" in error_of(count_padded, 7) and "argument B" in error_of(count_padded, 0)
    assert count_padded(images, 8, out) == 8
[message] = {error_of(pad_each, last) for last in range(8)}
print(message)
pad_each(images, -1, out)
assert np.array_equal(out, np.pad(images, ((0, 0), (1, 1), (1, 1))))
print("hits", sum(pad_each.stats.cache_hits.values()), numba.threading_layer())
"""


def test_an_error_in_any_iteration_of_prange_is_raised_also_from_numbas_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = tmp_path / "caller.py"
    script.write_text(CALLER)
    # The default layer is TBB or else OpenMP, where they are installed.
    for hits, (text, layer) in enumerate([(PAD.script(), "default"), ("", "workqueue")]):
        monkeypatch.setenv("NUMBA_THREADING_LAYER", layer)
        done = subprocess.run([sys.executable, script, text], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert f"hits {hits}" in done.stdout
        assert "ValueError('argument B: expected shape" in done.stdout
        assert "a kernel failed" not in done.stderr


def test_declared_strides_need_no_python(steps):
    kernel = jittir.compile("""
@T.prim_func
def double(a: T.handle, b: T.handle):
    n, s = T.int64(), T.int64()
    A = T.match_buffer(a, (n,), "float32", strides=(s,))
    B = T.match_buffer(b, (n,), "float32")
    for i in range(n):
        B[i] = A[i] * T.float32(2)
""")
    call = numba.njit("f4[::1](f4[:])")(lambda a: kernel(a))
    for view in (filled(9)[::-2], filled(9)[:1], filled(9)[:0]):
        np.testing.assert_array_equal(call(view), view * 2)
    assert steps == ["load"]


def test_compiling_and_calling_never_import_numba():
    script = "import jittir, sys; jittir.compile(sys.argv[1]); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, PAD.script()], cwd=ROOT, check=True)
