"""What a description can ask of a native entry beyond a kernel's own calling convention."""

import sys
from contextvars import ContextVar
from functools import cache
from types import CellType, FunctionType

import numpy as np
import pytest

import jittir
from jittir.driver.family import Family
from jittir.ir.logic import any_of, eq, gt
from jittir.options import Options
from jittir.runtime.fastcall import description as fc
from jittir.runtime.fastcall import native_entry
from tests.support.kernels import filled, function

SCALE = function(
    "A: int64[n]; k: int64; B: int64[n]; C: int64[n]",
    "for i in range(n):\n    B[i] = A[i] * k\n    C[i] = A[i] + k",
)
INT64 = np.dtype("int64")
NEW = fc.NewArray(INT64, zeroed=False)
ARRAY, THREE = fc.GivenArray(fc.Argument(0), INT64), fc.GivenScalar(fc.Constant(3), int)
X = filled(5, dtype="int64")
DECLINED = object()


@cache
def compiled(func):
    return Family(func, Options()).entry()


def entry(positional=1, keywords=(), parameters=(ARRAY, THREE, NEW, NEW), result=2, func=SCALE, **fields):
    description = fc.EntrySpec(func, compiled(func), positional, keywords, parameters, result, **fields)
    return native_entry(description, lambda *args, **kwargs: DECLINED)


def test_the_fallback_gets_the_call_untouched():
    description = fc.EntrySpec(SCALE, compiled(SCALE), 1, (), (ARRAY, THREE, NEW, NEW))
    call = native_entry(description, lambda *args, **kwargs: (args, kwargs))
    assert call(1, 2, b=3, a=4) == ((1, 2), {"b": 3, "a": 4})
    assert call() == ((), {})


def test_arguments_in_another_order_and_outputs_in_a_tuple():
    out = fc.Argument(2)
    outputs = [fc.GivenArray(fc.Element(out, k, 2), INT64) for k in (1, 0)]
    parameters = fc.GivenArray(fc.Argument(1), INT64), fc.GivenScalar(fc.Argument(0), int), *outputs
    call, pair = entry(2, ("out",), parameters, out), (X * 0, X * 0)
    counts = [sys.getrefcount(each) for each in (pair, *pair)]
    assert call(4, X, **{"".join(["o", "ut"]): pair}) is pair
    assert counts == [sys.getrefcount(each) for each in (pair, *pair)]
    np.testing.assert_array_equal(pair, [X + 4, X * 4])
    for bad in list(pair), pair[:1], (*pair, X), (pair[0], pair[0]), (pair[0], None), None:
        assert call(4, X, out=bad) is DECLINED
    assert call(4, X, other=pair) is call(4, X, pair) is call(4.0, X, out=pair) is DECLINED


def test_nested_results_and_output_dtypes():
    seconds = fc.NewArray(np.dtype("m8[s]"), zeroed=False)
    call = entry(parameters=(ARRAY, THREE, seconds, NEW), result=([3, None], (2,), 0, fc.Constant("unit")))
    fresh = X.copy()
    [total, nothing], (scaled,), same, unit = call(X)
    np.testing.assert_array_equal(scaled, (X * 3).astype("m8[s]"), strict=True)
    assert (total == X + 3).all() and nothing is None and same is X and unit == "unit"
    assert sys.getrefcount(total) == sys.getrefcount(scaled) == sys.getrefcount(fresh)


def test_a_0d_result_as_a_scalar():
    func = jittir.parse("""
@T.prim_func
def last(A: T.Buffer((5,), "int64"), B: T.Buffer((), "int64")):
    B[()] = A[4]
""")
    result = entry(parameters=(ARRAY, NEW), result=fc.AsScalar(1), func=func)(X)
    assert type(result) is np.int64 and result == X[4]


@pytest.mark.parametrize(
    ("expected", "equal", "others"),
    [
        (1000, int("1000"), [1000.0, np.int64(1000), 1001, None]),
        (0.0, float("0"), [-0.0, 0, False, np.float64(0)]),
        (True, True, [1, False]),
        ("edge", "".join(["ed", "ge"]), [b"edge", "wrap"]),
        (np.float32(2), np.float32(2), [np.float32(3), 2.0]),
        (np.dtype("m8[s]"), np.dtype("m8[s]"), [np.dtype("m8[ms]"), "m8[s]"]),
        (((1, 2), [3]), (tuple(range(1, 3)), [3]), [((True, 2), [3]), ((1, 2), (3,)), ((1, 2), []), (), 5]),
        (slice(1, None), slice(1, None), [slice(1), slice(1, None, 1)]),
        (len, len, [abs]),
    ],
)
def test_static_arguments(expected, equal, others):
    call = entry(2, guards=(fc.Equal(fc.Argument(1), expected),))
    np.testing.assert_array_equal(call(X, equal), X * 3)
    assert all(call(X, other) is DECLINED for other in others)


def test_guards_on_dicts_and_cells():
    scope, cell = {"np": np}, CellType(len)
    guards = (
        fc.Same(fc.Item(scope, "np"), np),
        fc.Missing(fc.Item(scope, "abs")),
        fc.Same(fc.Cell(fc.Constant(cell)), len),
    )
    call = entry(guards=guards)
    for changed in {}, {"np": sys}, {"np": np, "abs": None}, {"np": np}:
        scope.clear()
        scope.update(changed)
        assert (call(X) is not DECLINED) == (changed == {"np": np})
    cell.cell_contents = abs
    assert call(X) is DECLINED
    del cell.cell_contents
    assert call(X) is DECLINED


def test_guards_on_slots_classes_and_the_fields_of_functions():
    class Base:
        __slots__ = ("gain",)

    class Settings(Base):
        __slots__ = ()

    def helper(k=1): ...

    settings, given = Settings(), fc.Argument(1)
    settings.gain = 2
    defaults = fc.Field(fc.Constant(helper), FunctionType, "__defaults__")
    call = entry(
        2,
        guards=(
            fc.HasType(given, Settings),
            fc.Equal(fc.Field(given, Settings, "gain"), 2),
            fc.Missing(fc.ClassAttribute(fc.Constant(Settings), "mode")),
            fc.HasLength(defaults, 1, tuple),
        ),
    )
    assert call(X, settings) is not DECLINED
    assert call(X, Settings()) is call(X, Base()) is call(X, 2) is DECLINED
    Base.mode = "edge"
    assert call(X, settings) is DECLINED
    del Base.mode
    for helper.__defaults__ in None, (1, 2), (5,):
        assert (call(X, settings) is DECLINED) == (helper.__defaults__ != (5,))


def test_guards_on_context_variables_and_identity():
    variable = ContextVar("variable", default=len)
    apart = fc.Identical(fc.Argument(0), fc.Argument(1), False)
    call = entry(2, guards=(fc.Same(fc.ContextValue(variable), len), apart))
    assert call(X, None) is not DECLINED and call(X, X) is DECLINED
    variable.set(abs)
    assert call(X, None) is DECLINED


def test_arguments_from_dicts_and_cells_are_read_at_each_call():
    scope, cell = {"x": X}, CellType(2)
    fetched = fc.GivenArray(fc.Item(scope, "x"), INT64), fc.GivenScalar(fc.Cell(fc.Constant(cell)), int)
    call, count = entry(0, parameters=(*fetched, NEW, NEW)), sys.getrefcount(X)
    np.testing.assert_array_equal(call(), X * 2)
    assert sys.getrefcount(X) == count
    scope["x"], cell.cell_contents = X[:3], 7
    np.testing.assert_array_equal(call(), X[:3] * 7)
    del scope["x"]
    assert call() is DECLINED
    scope["x"] = X
    del cell.cell_contents
    assert call() is DECLINED


def test_conditions_on_sizes_and_integers():
    [n], k = [size.index for size in SCALE.sizes], SCALE.params[1].index
    parameters = ARRAY, fc.GivenScalar(fc.Argument(1), int), NEW, NEW
    call = entry(2, parameters=parameters, conditions=(any_of([eq(n % k, 0), gt(n * k, 9)]),))
    for size in range(6):
        for value in range(-3, 5):
            holds = value != 0 and (size % value == 0 or size * value > 9)
            assert (call(X[:size], value) is not DECLINED) == holds
    assert call(X, 2**62 + 2**61) is DECLINED


def test_what_has_no_native_form_gives_no_entry():
    assert entry(parameters=(ARRAY, fc.GivenScalar(fc.Constant(1j), complex), NEW, NEW)) is None
    assert entry(guards=(fc.Equal(fc.Argument(0), tuple(range(1000))),)) is None
