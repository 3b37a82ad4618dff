"""Elementwise ops and reductions: numpy's types, its values at the edges, and its errors."""

import math

import numpy as np
import pytest

import jittir
from jittir.trace.reductions import FEW_TERMS, WRITTEN_OUT
from jittir.trace.ufuncs import ELEMENTWISE
from tests.support.jitted import ramp
from tests.trace.numpy_oracle import DYNAMIC, NUMBERS, ROUNDS, agree, awkward, cases, function_of

INEXACT = """exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh
arccosh arctanh arctan2 hypot power""".split()  # noqa: SIM905
EITHER_ZERO = ("minimum", "maximum", "fmin", "fmax")
SOME_NUMBERS = NUMBERS if ROUNDS > 1 else [np.dtype(code) for code in ("?", "i1", "f4")]


@pytest.mark.parametrize("name", sorted(ELEMENTWISE))
def test_ufunc_at_awkward_values(name):
    ufunc = getattr(np, name)
    for dtype in SOME_NUMBERS:
        if name == "reciprocal" and dtype.kind != "f":
            continue
        x = awkward(dtype)
        x = x[x != 0.5] if name == "power" else x  # numpy's own answers for -inf ** 0.5 differ.
        operands = [x] if ufunc.nin == 1 else [x[:, None], x]
        agree(lambda *xs: ufunc(*xs), *operands, ulps=4 * (name in INEXACT), any_zero=name in EITHER_ZERO)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_promotion_and_casts_between_arrays(dtype):
    def mixed(x, *others):
        casts = [x.astype(y.dtype) for y in others if x.dtype.kind != "f" or y.dtype.kind in "fb"]
        return casts, [(x[-3:, None] + y, x[-3:, None] < y) for y in others]

    agree(mixed, awkward(dtype), *[awkward(other)[-3:] for other in NUMBERS])


SCALARS = [True, 3, -1, 300, 2**31, 2**63, -(2**70), 0.1, -0.0, 1e300, math.nan, np.int8(-3), np.float32(0.1)]
WITH_A_SCALAR = """
x + s  |  s - x  |  x / s  |  x // s  |  s % x  |  x < s  |  s == x  |  x & s  |  x << s
np.logical_and(x, s)
np.where(x > 1, x, s)  |  np.where(x > 1, 1, s)  |  np.clip(x, s, 100) + 0  |  np.clip(x, None, s) + 0
np.maximum(x, s) + 0
np.pad(x, 1, constant_values=s)  |  np.full_like(x, s)  |  y = x.copy(); y[1:] = s; y
y = x.copy(); y *= s; y
y = x.copy(); y[0] = s; y  |  y = x.copy(); y[x > 1] = s; y  |  y = x.copy(); np.copyto(y, s); y  |  x[-1] * s
np.stack([x[0], s])
"""


@pytest.mark.parametrize("source", cases(WITH_A_SCALAR))
def test_scalars_promote_as_in_numpy(source):
    for dtype in [*SOME_NUMBERS, "u1"] if ROUNDS > 1 else ["u1", "f4"]:
        jitted = jittir.jit(function_of("x, s", source))
        for scalar in SCALARS:
            x = awkward(dtype)[[0, 1, -1]]
            undefined = x.dtype.kind in "iu" and "full_like" in source and not abs(scalar) < 2**31
            # Both refuse this one, with different errors.
            undefined |= x.dtype.kind == "b" and "copyto" in source and not abs(scalar) < 2**63
            if not undefined and not ("stack" in source and scalar == -(2**70)):
                try:
                    agree(jitted, x, scalar, compiled=False)
                except BaseException as error:
                    error.add_note(f"for {dtype} and {scalar!r}")
                    raise


SPELLINGS = """
x ** 2  |  x ** 0.5  |  x ** -1  |  x ** 0  |  i ** 2  |  i ** 5  |  i ** -1  |  i[:0] ** -1  |  2 ** abs(i)
2 ** i  |  i ** 2.0  |  (i > 0) ** 2  |  x[3] ** 2
x.astype('f2') ** 0.5  |  np.power(x.astype('f2'), 0.5)  |  np.power(x, 0.5)  |  x[1] ** 0.5
x ** np.float32(0.5)  |  x ** k  |  i ** k  |  x ** (s - 1)
divmod(x, 2)  |  divmod(7, i)  |  -x  |  +i  |  ~i  |  ~x  |  -(i > 0)  |  (i > 0) - (i > 1)  |  abs(i)
x + i  |  x[:3] + [1, 2, 3]  |  (1, 2, 3) * i
np.add(i, 1, dtype='f4')  |  np.add(x, 1, dtype=int)  |  np.add(i, 1.5, dtype=int, casting='unsafe')
np.add(i, x[:3], casting='no')  |  np.less(i, 1, dtype=bool)
np.add(i, 1, where=True)  |  np.add(i, 1, out=np.zeros_like(i), where=i > 0)
np.divide(1, x, out=np.zeros_like(x), where=x != 0)  |  np.add(i, 1, out=(None,))
x.round()  |  np.round(x, 1)  |  np.around(x, decimals=-1)  |  i.round(1)  |  np.round(i * 25, -1)
np.round(x.astype('f2'), 2)  |  np.round(i > 0)  |  np.round(i > 0, 1)
x[7].round(2)  |  np.round(x.astype('>f4'), 1)  |  np.round(i.astype('>i2'))  |  np.round(x, 1.5)
np.round(x, 400)  |  np.fix(x)  |  x.conj()  |  x.real  |  np.real(i)  |  x.imag
x.clip(0, 1)  |  x.clip(-0.0, 0.0)  |  x.clip(min=1)  |  x.clip(max=s)  |  np.clip(x, a_min=2, a_max=1)
np.clip(x, np.nan, 1)  |  np.clip(x, 1, x[::-1] + 9)  |  x.clip()
np.clip(i, -2**40, 2**40)  |  np.clip(i, 0.5, 1)  |  np.clip(1, i, 5)  |  np.clip(x, 1)  |  x.clip(1)
np.clip(x, 1, 2, min=1)  |  np.clip(i, 0, 1, dtype='f4')  |  np.clip(i > 0, False, True)
np.clip(s, 0, 1) * x  |  np.clip(k, 0, i)  |  np.clip(i.astype('>i2'), 0, 1)
np.clip(i.astype('>i2'), None, None)
np.where(x, 1, 2.5)  |  np.where(True, i, 0)  |  np.where(i[0] > 0, s, k)  |  np.where(x > 0, x)
np.where(i, [1, 2, 3], x[:1])  |  np.where(i, x, x)
x.astype(bool)  |  i.astype('u1')  |  i.astype(float, casting='safe')  |  x.astype(int, casting='safe')
np.astype(i, 'f2')  |  x[0].astype('f8')  |  i.astype(None)
x.astype('>f8').astype('>f2')  |  i.astype('>u2') + 1  |  i[0].astype('>u2')[None]  |  i.astype('nope')
str(np.result_type(x, i, 1.0, s, 'f2'))  |  np.nan_to_num(x)
np.nan_to_num(x, nan=1, posinf=2, neginf=s)  |  np.nan_to_num(i)  |  np.iscomplexobj(x)
np.can_cast(i, 'f8')
x * (1 / s)  |  x * (s * k - 1)  |  x * np.sqrt(s)  |  x * math.sqrt(s)  |  x * s ** 2  |  x * (s // 1)
x * divmod(s, 1)[1]  |  x * ((s > 0) * 2)  |  i * (k < s)  |  i + ~(s > 0)
1 / (s - s)  |  k / 0  |  k // (k - k)  |  x * (k / 2)  |  i * (k // -2)  |  i * (7 % k)  |  i * round(s)
i * int(s)  |  x * np.float32(s)  |  i * np.int8(k)  |  i * max(k, 1)
(s, k, s + k, k * k, -s, k > 1, s > 1)  |  str(s) + f'{k} {s:.1f} {s!r}'  |  x / x.shape[0]
i.astype('u1') * (i.shape[0] * 100)  |  x * hasattr(s, 'shape')  |  i * k ** 2
np.add(s, k)  |  np.negative(k) * i  |  i * np.ceil(i.shape[0] / 2)  |  np.ceil(-k / 8)
i * math.floor(k / 2)  |  x * (s * 1j).imag  |  i + k * 2**62 // 2**62
i.sum()  |  i.sum(dtype='i1')  |  (i > 0).sum()  |  m.sum(-1, keepdims=True)  |  m.sum((0, 1))  |  m.sum(())
m.sum(2)  |  m.sum((0, 0))  |  m.sum([0])  |  m.sum(0.0)  |  m.prod(0)
m.max(1)  |  np.amin(m, axis=0)  |  x.max()  |  x[:11].min()  |  m.any(0)  |  np.all(m > 1, 1, keepdims=True)
m.mean(0)  |  i.mean()  |  i.mean(dtype=int)  |  (i > 0).mean()
m.astype('f2').mean(1)  |  m.astype('>f4').sum(0)  |  m.astype('>i2').max(0)  |  m[:0].sum(0)  |  m[:0].prod()
m[:0].max(0)  |  m[:0].max(1)  |  m[:0, :0].max(1)  |  m[:0].mean(0)
m[:0].all()  |  m[0, 0].sum()  |  m[0, 0].sum(0)  |  m[0, 0, ...].max(keepdims=True)  |  (-0.0 * m).sum(0)
(-0.0 * m).sum()  |  (-0.0 * m).sum(())  |  np.add.reduce(m)
np.maximum.reduce(m, axis=None)  |  np.logical_or.reduce(m, 1)  |  m.var(1)  |  m.std(1, ddof=1)
i[:2].var()  |  m.var(0, ddof=5)  |  m.max(0, initial=6)  |  m[:0].min(initial=k)
m.sum(initial=s)  |  m.sum(1, where=m > 2)  |  m.max(1, where=m < 3, initial=0)  |  m.max(where=m < 3)
m.any(1, where=m > 8)  |  np.ptp(m, 1)  |  np.count_nonzero(m > 2, axis=0)
sum(m)  |  np.sum([m, m][0], axis=np.int64(0))  |  np.sum(a=m, dtype='f8')  |  np.mean(s)
np.sum(m, 0, None, None, True)
"""
ARGUMENTS = {"x": awkward("f4"), "i": np.array([2, -1, 0], np.int32), "m": ramp(3, 4), "k": 2, "s": 1.5}


@pytest.mark.parametrize("source", cases(SPELLINGS))
def test_spelling(source):
    used = [name for name in ARGUMENTS if name in function_of("", source).__code__.co_names]
    for dynamic in DYNAMIC:
        agree(function_of(", ".join(used), source, math=math), *map(ARGUMENTS.get, used), dynamic=dynamic)


def test_a_float_exponent_is_a_run_time_value():
    gamma = jittir.jit(lambda x, exponent: x**exponent)
    for exponent in (2.2, 0.5, 2.0, -1.0, 1.0, 0.0, -0.3):
        agree(gamma, awkward("f4"), exponent, compiled=True, ulps=4 * (exponent in (2.2, -0.3)))
    assert gamma.compilations == 1


@pytest.mark.parametrize("first", [5, WRITTEN_OUT + 5])
def test_one_reduction_kernel_serves_every_length(first):
    jitted = jittir.jit(lambda x: (x.sum(1), x.max(), x.min(0)), dynamic=True)
    for length in (first, 1, 15, 16, 17, WRITTEN_OUT - 1, WRITTEN_OUT, 1000):
        agree(jitted, np.random.default_rng(length).integers(-99, 99, (3, length), "i1"), compiled=True)
    assert jitted.compilations == 1


@pytest.mark.parametrize(
    "length", [FEW_TERMS // 4, FEW_TERMS // 4 + 1, WRITTEN_OUT, FEW_TERMS, FEW_TERMS + 1, 100_001]
)
def test_float_sums_meet_their_tolerance(length):
    x = np.random.default_rng(length).random((2, length), np.float32) + 100
    along, across = jittir.jit(lambda x, y: (x.sum(1), y.mean(0)))(x, x.T.copy())
    tolerance = (length if length <= FEW_TERMS else 1) * np.finfo("f4").eps
    np.testing.assert_allclose(along, x.sum(1, "f8"), rtol=tolerance)
    np.testing.assert_allclose(across, x.mean(1, "f8"), rtol=tolerance)
    assert along.dtype == across.dtype == np.float32


def test_half_precision_statistics_count_beyond_its_range():
    x = np.tile(np.array([0.25, -0.25], "f2"), 40_000)
    agree(lambda x: (x.mean(), x.var()), x, compiled=True, ulps=1)
