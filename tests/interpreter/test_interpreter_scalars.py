"""The corners of each scalar operation, against values worked out from its definition."""

import numpy as np
import pytest

from jittir.interpreter import scalars
from jittir.ir.dtype import INDEX, parse_dtype

NAN, INF = float("nan"), float("inf")


def assert_is(actual, dtype, expected):
    expected = np.dtype(dtype).type(expected)
    assert type(actual) is type(expected)
    assert actual.tobytes() == expected.tobytes() or (np.isnan(actual) and np.isnan(expected))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    ("op", "dtype", "left", "right", "expected"),
    [
        ("add", "int8", 127, 1, -128),
        ("sub", "uint64", 0, 1, 2**64 - 1),
        ("add", "float16", 2048, 1, 2048),
        ("div", "float32", -1, 0, -INF),
        ("floordiv", "int32", -7, 2, -4),
        ("floordiv", "int32", -(2**31), -1, -(2**31)),
        ("floormod", "int32", 7, -2, -1),
        ("truncdiv", "int64", -7, 2, -3),
        ("truncmod", "int64", -7, 2, -1),
        ("floormod", "float64", -1, 3, 2),
        ("floordiv", "float64", 1, 0, INF),
        ("truncdiv", "float32", -7, 2, -3),
        ("min", "float32", 1, NAN, NAN),
        ("max", "float32", NAN, 1, NAN),
        ("max", "bool", False, True, True),
        ("shl", "int8", 1, 7, -128),
        ("shl", "int32", 1, 32, 0),
        ("shl", "int64", 1, -1, 0),
        ("shr", "int16", -5, 99, -1),
        ("shr", "uint64", 2**64 - 1, 64, 0),
        ("pow", "int8", 3, 5, -13),
        ("pow", "int32", -1, -3, -1),
        ("pow", "int32", 2, -1, 0),
        ("pow", "int32", 0, -1, 0),
    ],
)
def test_binary(op, dtype, left, right, expected):
    make = np.dtype(dtype).type
    assert_is(scalars.binary(op, parse_dtype(dtype))(make(left), make(right)), dtype, expected)


@pytest.mark.parametrize("op", ["floordiv", "floormod", "truncdiv", "truncmod"])
def test_integer_division_by_zero(op):
    with pytest.raises(ZeroDivisionError):
        scalars.binary(op, parse_dtype("uint8"))(np.uint8(1), np.uint8(0))


@pytest.mark.parametrize(
    ("op", "dtype", "value", "expected"),
    [
        ("abs", "int8", -128, -128),
        ("neg", "uint8", 1, 255),
        ("popcount", "int16", -1, 16),
        ("clz", "int32", 0, 32),
        ("clz", "int32", -1, 0),
        ("round", "float32", -2.5, -3),
        ("round", "float32", -0.25, -0.0),
        ("round", "float64", 0.49999999999999994, 0),
        ("round", "float16", INF, INF),
        ("rint", "float32", 2.5, 2),
        ("rsqrt", "float16", 4, 0.5),
        ("sigmoid", "float32", -1000, 0),
        ("exp10", "float32", 2, 100),
        ("erf", "float16", -INF, -1),
    ],
)
def test_unary(op, dtype, value, expected):
    assert_is(scalars.unary(op, parse_dtype(dtype))(np.dtype(dtype).type(value)), dtype, expected)


@pytest.mark.parametrize(
    ("source", "value", "target", "expected"),
    [
        ("float32", -1.9, "int32", -1),
        ("float32", NAN, "int64", 0),
        ("float64", 1e30, "int32", 2**31 - 1),
        ("float64", 300, "uint8", 44),
        ("float64", INF, "int8", -1),
        ("float64", -1, "uint32", 2**32 - 1),
        ("float64", 1e30, "uint64", 2**64 - 1),
        ("float64", -2, "uint64", 2**64 - 2),
        ("float32", NAN, "bool", True),
        ("int32", 256, "bool", True),
        ("int64", 2**60 + 2**36 + 1, "float32", 2.0**60 + 2.0**37),
        ("index", 2**64 + 200, "int8", -56),
    ],
)
def test_cast(source, value, target, expected):
    dtype, value = (
        (INDEX, value) if source == "index" else (parse_dtype(source), np.dtype(source).type(value))
    )
    assert_is(scalars.cast(dtype, parse_dtype(target))(value), target, expected)
