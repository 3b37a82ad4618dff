"""Every operation and cast on edge values, against numpy, as scalars and as vectors."""

import math

import numpy as np
import pytest

from jittir.codegen.target import resolve_target
from jittir.ir.dtype import parse_dtype
from jittir.ir.expr import Select
from jittir.ir.values import binary, cast, compare, const, reinterpret, unary
from tests.codegen.native import BASELINE, FLOATS, INTEGERS, assert_same_bits, edge_values, elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
FORMS = pytest.mark.parametrize(
    "form",
    [{"lanes": 1}, {"lanes": 8, "llvm_opt": False}, {"lanes": 3, "target": BASELINE}],
    ids=["scalar", "vector", "odd-baseline"],
)
ALL_TYPES = ["bool", *INTEGERS, *FLOATS]

COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
EXTREMA = {"min": np.minimum, "max": np.maximum}
BITWISE = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
DIVISIONS = {"floordiv": np.floor_divide, "floormod": np.mod, "truncmod": np.fmod}


def pairs(dtype):
    return [grid.ravel() for grid in np.meshgrid(edge_values(dtype), edge_values(dtype))]


def check(build, oracles, inputs, form):
    results = elementwise(lambda *loads: [build(op, *loads) for op in oracles], *inputs, **form)
    for (op, oracle), result in zip(oracles.items(), results, strict=True):
        assert_same_bits(result, oracle(*inputs), op)


def by_python(function):
    """An oracle from a function of Python integers, whose result wraps."""

    def oracle(*inputs):
        wrap = parse_dtype(inputs[0].dtype.name).wrap
        rows = zip(*[data.tolist() for data in inputs], strict=True)
        return np.array([wrap(function(*row)) for row in rows], inputs[0].dtype)

    return oracle


@by_python
def truncated_quotient(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


@by_python
def integer_power(x, y):
    return pow(x, y, 2**64) if y >= 0 else x ** (y % 2) if abs(x) == 1 else 0


@FORMS
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operations(dtype, form):
    x, y = pairs(dtype)
    shifts = {"shl": np.left_shift, "shr": np.right_shift}
    check(binary, ARITHMETIC | EXTREMA | BITWISE | shifts | {"pow": integer_power}, (x, y), form)
    check(binary, DIVISIONS | {"truncdiv": truncated_quotient}, (x[y != 0], y[y != 0]), form)
    bits = 8 * x.itemsize
    counts = {
        "popcount": by_python(lambda x: (x % 2**bits).bit_count()),
        "clz": by_python(lambda x: bits - (x % 2**bits).bit_length()),
    }
    check(unary, {"neg": np.negative, "abs": np.abs, "invert": np.invert} | counts, (x,), form)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint16"])
def test_integer_operations_with_a_constant(dtype, lanes):
    x, info = edge_values(dtype), np.iinfo(dtype)
    oracles = DIVISIONS | {"truncdiv": truncated_quotient, "pow": integer_power}
    cases = [(op, k) for op in oracles for k in (1, 7, 8, -1, -3, info.min) if k and k >= info.min]
    results = elementwise(lambda v: [binary(op, v, const(v.dtype, k)) for op, k in cases], x, lanes=lanes)
    for (op, k), result in zip(cases, results, strict=True):
        assert_same_bits(result, oracles[op](x, np.full_like(x, k)), f"{op} {k}")


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("op", ["floordiv", "floormod", "truncdiv", "truncmod"])
def test_integer_division_by_zero_raises(op, lanes):
    x = np.array([4, 3, 0, 1], "int32")
    with pytest.raises(ZeroDivisionError):
        elementwise(lambda v: [binary(op, v, v)], x, lanes=lanes)


@FORMS
@pytest.mark.parametrize("dtype", FLOATS)
def test_exact_float_operations(dtype, form):
    x, y = pairs(dtype)
    check(binary, ARITHMETIC | DIVISIONS | {"div": np.divide, "copysign": np.copysign}, (x, y), form)
    # Which of two zeros wins varies with the machine that numpy runs on.
    distinct = (x != 0) | (y != 0)
    check(binary, EXTREMA, (x[distinct], y[distinct]), form)
    names = ["abs", "floor", "ceil", "trunc", "rint", "sqrt", "isnan", "isinf", "isfinite"]
    oracles = {name: getattr(np, name) for name in names} | {"neg": np.negative}
    oracles["round"] = lambda x: np.where(abs(x - np.trunc(x)) == 0.5, x + np.copysign(0.5, x), np.rint(x))
    check(unary, oracles, (x,), form)


@pytest.mark.parametrize(("dtype", "winner"), [("float16", 0), ("float32", 1), ("float64", 1)])
@pytest.mark.skipif(resolve_target().architecture != "x86_64", reason="elsewhere either zero may win")
def test_a_tie_of_zeros_goes_as_in_numpy_on_x86(dtype, winner):
    zeros = np.array([[0.0, -0.0], [-0.0, 0.0]], dtype)
    for result in elementwise(lambda x, y: [binary(op, x, y) for op in EXTREMA], *zeros):
        assert_same_bits(result, zeros[winner])


@pytest.mark.parametrize("dtype", FLOATS)
def test_extrema_with_a_constant_are_those_with_a_variable(dtype):
    x = edge_values(dtype)
    for k in (0.0, -0.0, 1.0, math.nan):
        results = elementwise(
            lambda v, w, k=k: [binary(op, v, other) for op in EXTREMA for other in (w, const(v.dtype, k))],
            x,
            np.full_like(x, k),
        )
        assert_same_bits(np.array(results[1::2]), np.array(results[::2]))


@FORMS
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64", *FLOATS])
def test_comparisons_and_selects(dtype, form):
    x, y = pairs(dtype)
    check(compare, COMPARISONS, (x, y), form)
    [picked] = elementwise(lambda x, y: [Select(compare("lt", x, y), x, y)], x, y, **form)
    assert_same_bits(picked, np.where(x < y, x, y))


@FORMS
def test_any_nonzero_byte_is_true(form):
    x, y = np.array([[0, 0, 2, 255, 128], [0, 4, 1, 0, 3]], "uint8")
    oracles = EXTREMA | BITWISE
    results = elementwise(lambda *v: [binary(op, *v) for op in oracles], x.view(bool), y.view(bool), **form)
    for oracle, result in zip(oracles.values(), results, strict=True):
        assert_same_bits(result.view("uint8"), oracle(x != 0, y != 0).view("uint8"))


def defined_cast(x, dtype):
    if x.dtype.kind != "f" or dtype not in INTEGERS:
        return x.astype(dtype)
    least, greatest = parse_dtype("int64" if dtype in ("uint32", "int64", "uint64") else "int32").limits
    greatest = 2**64 - 1 if dtype == "uint64" else greatest
    saturated = [0 if math.isnan(v) else int(min(max(v, least), greatest)) for v in x.tolist()]
    return np.array([parse_dtype(dtype).wrap(v) for v in saturated], dtype)


@pytest.mark.parametrize("source", ["uint16", "int32", "int64", "float32"])
def test_casts_of_several_registers(source):
    test_casts(source, {"lanes": 64})


@FORMS
@pytest.mark.parametrize("source", ALL_TYPES)
def test_casts(source, form):
    x = edge_values(source)
    types = [parse_dtype(name).with_lanes(form["lanes"]) for name in ALL_TYPES]
    results = elementwise(lambda v: [cast(dtype, v) for dtype in types], x, **form)
    for dtype, result in zip(ALL_TYPES, results, strict=True):
        assert_same_bits(result, defined_cast(x, dtype), dtype)


@FORMS
@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_float16_conversions_round_once_at_every_midpoint(wide, form):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    [widened] = elementwise(lambda v: [cast(parse_dtype(wide).with_lanes(v.dtype.lanes), v)], halves, **form)
    assert_same_bits(widened, halves.astype(wide))
    middle = np.append((widened[:-1] + widened[1:]) / 2, np.array(65520, wide))
    x = np.concatenate([widened, middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)])
    [narrowed] = elementwise(lambda v: [cast(v.dtype._replace(bits=16), v)], x, **form)
    assert_same_bits(narrowed, x.astype("float16"))


@FORMS
def test_float16_rounds_after_each_operation(form):
    x, y = np.random.default_rng(0).normal(size=(2, 999)).astype("float16")
    [result] = elementwise(lambda x, y: [binary("add", binary("mul", x, y), x)], x, y, **form)
    assert_same_bits(result, x * y + x)


@FORMS
def test_moves_keep_the_bits_of_a_signalling_nan(form):
    bits = np.array([0x7C01, 0xFD55, 0x8000], "uint16")
    [result] = elementwise(lambda v: [reinterpret(v.dtype._replace(kind="float"), v)], bits, **form)
    assert_same_bits(result.view("uint16"), bits)


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_libm(dtype, lanes):
    x = np.random.default_rng(0).uniform(0.05, 0.95, 50).astype(dtype)
    wide = x.astype("float64")
    names = ["expm1", "log10", "log1p", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh"]
    expected = {name: getattr(np, name)(wide) for name in [*names, "atanh", "acosh"]}
    expected |= {"exp10": 10**wide, "rsqrt": wide**-0.5, "erf": np.vectorize(math.erf)(wide)}
    of_two = {name: getattr(np, name)(wide, wide[::-1]) for name in ("pow", "atan2", "hypot")}
    results = elementwise(
        lambda v, w: [unary(op, v) for op in expected] + [binary(op, v, w) for op in of_two],
        x,
        x[::-1],
        lanes=lanes,
    )
    for (op, wanted), result in zip((expected | of_two).items(), results, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=4 * float(np.finfo(dtype).eps), err_msg=op)
