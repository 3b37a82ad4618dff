"""Kernels and the interpreter take the same calls, and refuse the same ones before writing anything."""

import array
from functools import cache, partial

import numpy as np
import pytest

import jittir

SCALE = """
@T.prim_func
def scale(a: T.handle, k: T.int32, b: T.handle):
    n = T.int64()
    A = T.match_buffer(a, (n, 3), "float32")
    B = T.match_buffer(b, (n, 3), "float32")
    for i, j in T.grid(n, 3):
        B[i, j] = A[i, j] * T.Cast("float32", k)
"""

compiled = cache(jittir.compile)


@pytest.fixture(params=["kernel", "interpreter"])
def make(request):
    return compiled if request.param == "kernel" else lambda source: partial(jittir.interpret, source)


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


def read_only(x):
    x.flags.writeable = False
    return x


class Foreign:
    """An array of another library, known only through DLPack."""

    def __init__(self, data, device=(1, 0)):
        self._data, self._device = data, device

    def __dlpack__(self, **options):
        return self._data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._device


@pytest.mark.parametrize(
    ("a", "k", "error", "message"),
    [
        (ones(4, 3, dtype="float64"), 2, TypeError, "A: expected dtype float32, got float64"),
        (ones(4, 3, dtype=">f4"), 2, TypeError, "A: .* native byte order, got >f4"),
        (ones(12), 2, ValueError, r"A: expected rank 2, with shape \(n, 3\), got rank 1"),
        (ones(4, 2), 2, ValueError, r"A: expected shape \(n, 3\).*, got \(4, 2\)"),
        (ones(5, 3), 2, ValueError, r"B: expected shape \(n, 3\) with n = 5 from A, got \(4, 3\)"),
        ([[1.0] * 3] * 4, 2, TypeError, "A: expected a numpy array.*got list"),
        (None, 2, TypeError, "A: expected a numpy array.*got NoneType"),
        (np.ma.array(ones(4, 3)), 2, TypeError, "A: .*MaskedArray"),
        (ones(4, 3).view(np.matrix), 2, TypeError, "A: .*numpy.matrix"),
        (Foreign(ones(4, 3), (2, 0)), 2, ValueError, "A: expected CPU memory"),
        (ones(4, 3), 2.0, TypeError, "k: expected an integer .*got float"),
        (ones(4, 3), "2", TypeError, "k: expected an integer .*got str"),
        (ones(4, 3), ones(1, dtype="int32"), TypeError, "k: expected an integer .*got ndarray"),
        (ones(4, 3), 2**31, ValueError, "k: expected a value from -2147483648 to 2147483647"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(make, a, k, error, message):
    b = np.zeros((4, 3), "float32")
    with pytest.raises(error, match=f"argument {message}"):
        make(SCALE)(a, k, b)
    assert not b.any()


def test_a_bad_count_or_name(make):
    scale, a = make(SCALE), ones(4, 3)
    with pytest.raises(TypeError, match="takes 3 arguments, got 4"):
        scale(a, 2, a, a)
    with pytest.raises(TypeError, match="missing arguments A, k"):
        scale()
    with pytest.raises(TypeError, match="no parameter C"):
        scale(a, 2, C=a)
    with pytest.raises(TypeError, match="argument k twice"):
        scale(a, 2, k=2)


def test_only_an_input_may_be_read_only(make):
    np.testing.assert_array_equal(make(SCALE)(read_only(ones(4, 3)), 2), 2 * ones(4, 3))
    with pytest.raises(ValueError, match="argument B: expected a writable array"):
        make(SCALE)(ones(4, 3), 2, read_only(ones(4, 3)))


def test_keywords(make):
    b = ones(4, 3)
    assert make(SCALE)(B=b, k=np.int8(3), A=ones(4, 3)) is None
    np.testing.assert_array_equal(b, 3 * ones(4, 3))


def test_foreign_arrays_are_written_in_place(make, tmp_path):
    scale, raw, held = make(SCALE), array.array("f", [0] * 6), ones(2, 3)
    scale(Foreign(ones(2, 3)), 5, memoryview(raw).cast("B").cast("f", (2, 3)))
    assert list(raw) == [5] * 6
    mapped = np.memmap(tmp_path / "b", "float32", "w+", shape=(2, 3))
    scale(held, 6, mapped)
    assert (mapped == 6).all()
    if np.from_dlpack(held).flags.writeable:  # Early versions of numpy 2 import nothing as writable.
        scale(mapped, 2, Foreign(held))
        assert (held == 12).all()


def with_shapes(*shapes, scalar=""):
    """A function of uint8 buffers A, B, ... that fills the last one's first axis with ones."""
    names = "ABC"[: len(shapes)]
    lines = [f"def f({', '.join(f'{name.lower()}: T.handle' for name in names)}{scalar}):"]
    lines += [
        f"    {size} = T.int64()" for size in "nm" if size in "".join(shapes) and f" {size}:" not in scalar
    ]
    for name, shape in zip(names, shapes, strict=True):
        lines.append(f'    {name} = T.match_buffer({name.lower()}, ({shape},), "uint8")')
    lines += [f"    for i in range({shapes[-1]}):", f"        {names[-1]}[i] = T.uint8(1)"]
    return "\n".join(["@T.prim_func", *lines])


@pytest.mark.parametrize(
    ("shapes", "given", "extent"),
    [
        (("n + 4", "n"), [(9,)], 5),
        (("2 * n", "n + 1"), [(10,)], 6),
        (("(n + 7) // 8, n", "2 * n"), [(2, 13)], 26),
        (("n * m", "m", "n"), [(12,), (4,)], 3),
        (("n, m", "n * m"), [(0, 4)], 0),
    ],
)
def test_sizes_are_solved(make, shapes, given, extent):
    result = make(with_shapes(*shapes))(*[ones(*shape, dtype="uint8") for shape in given])
    np.testing.assert_array_equal(result, ones(extent))


@pytest.mark.parametrize(
    ("shapes", "given", "message"),
    [
        (("n + 4", "n"), [(3,)], r"A: expected shape \(n \+ 4,\), got \(3,\): no size n gives that"),
        (("2 * n", "n"), [(7,)], r"A: expected shape \(2 \* n,\), got \(7,\)"),
        (("(n + 7) // 8", "n"), [(3,), (13,)], r"A: expected shape .* with n = 13 from B, got \(3,\)"),
        (("(n + 7) // 8", "n"), [(2,)], r"B must be passed: its shape \(n,\) needs n"),
        (("n * m", "4"), [(12,)], r"cannot determine size [nm] from [nm] \* [nm] = 12"),
        (("n", "n - 4"), [(2,)], r"B cannot have shape \(n - 4,\) with n = 2"),
    ],
)
def test_sizes_that_do_not_work_out(make, shapes, given, message):
    with pytest.raises(ValueError, match=message):
        make(with_shapes(*shapes))(*[ones(*shape, dtype="uint8") for shape in given])


def test_a_size_may_be_a_parameter(make):
    function = make(with_shapes("(n + 7) // 8", "n", scalar=", n: T.int32"))
    assert function(ones(2, dtype="uint8"), n=13).shape == (13,)
    with pytest.raises(ValueError, match="with n = 17, got"):
        function(ones(2, dtype="uint8"), n=17)


def test_declared_strides(make):
    copy = make("""
@T.prim_func
def copy(a: T.handle, b: T.handle):
    n = T.int64()
    s = T.int64()
    A = T.match_buffer(a, (n, 4), "int32", strides=(s, 1))
    B = T.match_buffer(b, (n, 4), "int32")
    for i, j in T.grid(n, 4):
        B[i, j] = A[i, j]
""")
    x = np.arange(48, dtype="int32").reshape(6, 8)
    for view in x[:, :4], x[::-2, 2:6], x[:1, :4], x[:0, :4]:
        np.testing.assert_array_equal(copy(view), view)
    with pytest.raises(ValueError, match=r"argument A: expected byte strides \(4 \* s, 4\).*got \(32, 8\)"):
        copy(x[:, ::2])


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        ("bool", [True, False, 1], [2]),
        ("int8", [-128, 127], [128]),
        ("uint16", [65535], [-1]),
        ("int64", [-(2**40), np.array(5)], [2**63]),
        ("uint64", [2**64 - 1], [2**64]),
        ("float16", [0.1, -np.inf, np.nan], [1e6]),
        ("float32", [0.1, 3], [1e39]),
        ("float64", [0.1, np.float32(0.1)], [10**400]),
    ],
)
def test_scalars(make, dtype, good, bad):
    keep = make(f"""
@T.prim_func
def keep(value: T.{dtype}, B: T.Buffer((1,), "{dtype}")):
    B[0] = value
""")
    for value in good:
        np.testing.assert_array_equal(keep(value), np.array([value], dtype), strict=True)
    for value in bad:
        with pytest.raises(ValueError, match="argument value: expected a value"):
            keep(value)
    with pytest.raises(TypeError, match="argument value"):
        keep(1j)


def test_which_outputs_may_be_left_out(make):
    function = make("""
@T.prim_func
def f(A: T.Buffer((2, 5), "int32"), Count: T.Buffer((1,), "int32"), Sum: T.Buffer((2,), "int32"),
      Last: T.Buffer((3,), "int32")):
    for r, c in T.grid(2, 5):
        with T.block("sum"):
            i, k = T.axis.remap("SR", [r, c])
            with T.init():
                Sum[i] = 0
            Sum[i] = Sum[i] + A[i, k]
    Count[0] = Count[0] + 1
    Last[1] = A[1, 4]
""")
    total, last = function(ones(2, 5, dtype="int32"), ones(1, dtype="int32"))
    assert (total.tolist(), last.tolist()) == ([5, 5], [0, 1, 0])
    with pytest.raises(TypeError, match="missing argument Count"):
        function(ones(2, 5, dtype="int32"))


@pytest.mark.parametrize("index", [-1, 4, 2**31 - 1])
def test_an_access_out_of_range_raises(make, index):
    gather = make("""
@T.prim_func
def gather(A: T.Buffer((4,), "float32"), Where: T.Buffer((2,), "int32"), B: T.Buffer((2,), "float32")):
    for i in range(2):
        B[i] = A[Where[i]]
""")
    for a in ones(4), ones(8)[::2]:
        with pytest.raises(IndexError, match=f"index {index} is out of bounds for axis 0 of A with size 4"):
            gather(a, np.array([0, index], "int32"))
