"""What cannot be traced is a TraceError that names the user's line, and never another answer."""

import contextlib
import math
from functools import partial

import numpy as np
import pytest

import jittir
from jittir.limits import MAX_DEPTH
from tests.support.jitted import ramp
from tests.trace.numpy_oracle import agree, cases, function_of

strict = partial(jittir.jit, strict=True)

TRACED = """
np.asarray(x)  |  np.array([x, x])  |  np.ascontiguousarray(x)  |  np.float32(x)  |  np.float32(x.sum())
np.int32(i[0])  |  y = np.zeros((3, 4)); y[:] = x; y  |  y = np.zeros(3); y[0] = x[0, 0]; y
y = np.zeros(3, int); y[0] = i[0]; y  |  y = np.zeros((3, 4)); y += x; y  |  y = np.zeros(3); y[i > 0] = 1; y
y = np.zeros(3); y.fill(x.max()); y  |  np.full(3, x[0, 0])  |  np.arange(5)[i]  |  np.take(np.arange(5), i)
np.pad(np.ones(3), 1, constant_values=x.max())  |  np.sum([x, x], 0)
np.ones(3).clip(0, 1, out=x[0, :3] + 1)  |  float(x[0, 0])  |  max(i)  |  y = x.copy(); y[y > 3] += 1; y
y = np.arange(4.0); y[1:] = x[0, 1:]; y  |  y = np.eye(4); np.add(y, x[0], out=y); y  |  np.arange(5).take(i)
int(i[0])  |  round(x.max())  |  np.roll(x, i[0])  |  np.arange(5)[i[0] :]  |  np.arange(i[0])
np.zeros(i[0])  |  np.tile(np.ones(3), i)  |  x[: i[0]]  |  x.reshape(i[0], -1)  |  np.pad(x, i[0])
np.split(x, i)
"""

REFUSED = """
[1, 2, 3][i[0]]  |  1 if x.sum() > 0 else 2  |  x.item(0)  |  x.tolist()  |  3 in i
f'{x.max():.1f}'  |  x.repeat(i, 0)
x[x > 0]  |  x[True]  |  np.where(x > 0)  |  np.nonzero(x)
y = x + 1; y.shape = (12,); y
y = x + 1; y.flat = 0; y
y = np.tile(x, (3, 3)); y @ y.T  |  np.sort(np.tile(x, 99))  |  x.argsort()
np.median(np.tile(x, 9))  |  np.fft.fft(x)
np.linalg.norm(x, 2)  |  np.gcd(i, 2)
np.subtract.accumulate(x)  |  np.subtract.reduce(x)  |  np.add(x, 1, where=x > 0)
np.reciprocal(i)
x.flags.writeable  |  x.tobytes()  |  x.view('u1')  |  x * 1j  |  x.astype(complex)
x.astype(str)  |  x.astype(object)  |  x == None
np.pad(x, 1, print)
windows(x + 1, 2, 0, writeable=True)  |  x + np.ma.ones(4)
np.ma.ones(4) + x  |  x.view('i2,i2')['f0']
x.sum(0, out=np.zeros_like(x[0], 'f8'))  |  np.vectorize(abs)(x)  |  x.view('S4').max()  |  np.allclose(x, 1)
"""


@pytest.mark.parametrize("source", cases(TRACED))
def test_calls_that_numpy_does_not_dispatch_are_traced_too(source):
    jitted = strict(function_of("x, i", source))
    for i in ([2, 1, 0], [1, 2, 3]):
        agree(jitted, ramp(3, 4), np.array(i))


@pytest.mark.parametrize("source", cases(REFUSED))
def test_refused_at_the_users_line(source):
    jitted = strict(function_of("x, i", source, math=math))
    with pytest.raises(jittir.TraceError, match=r"^<string>:1: .+; .+"):
        jitted(ramp(3, 4), np.array([2, 1, 0]))


def test_the_message_shows_the_innermost_line_of_the_user():
    def helper(x):
        return np.argsort(x)

    with pytest.raises(jittir.TraceError) as caught:
        strict(lambda x: helper(x + 1))(ramp(3))
    assert str(caught.value).startswith(f"{__file__}:{helper.__code__.co_firstlineno + 1}: np.argsort")
    assert str(caught.value).endswith("return np.argsort(x)")


def test_a_refusal_spells_the_function_and_gives_advice_of_its_own():
    with pytest.raises(jittir.TraceError, match=r"np\.fft\.fft cannot"):
        strict(lambda x: np.fft.fft(x))(ramp(3))
    with pytest.raises(jittir.TraceError, match=r"np\.select"):
        strict(lambda x: np.choose(x > 0, [1, 2]))(ramp(3))


def test_a_long_loop_is_refused_as_it_passes_the_limit(monkeypatch, capsys):
    monkeypatch.setattr("jittir.trace.program.MAX_TRACED_OPERATIONS", 100)

    def unrolled(x):
        for turn in map(str, range(1000)):
            x = x + 1
            print(turn)
        return x

    with pytest.raises(jittir.TraceError, match=r"at most 100 array(?s:.*)x = x \+ 1"):
        strict(unrolled)(ramp(3))
    assert capsys.readouterr().out.split()[-1] == "98"


def test_a_function_may_have_more_operations_than_the_ir_has_levels():
    def unrolled(x):
        for _ in range(MAX_DEPTH + 1):
            x = x + 1
        return x

    func = strict(unrolled, dynamic=True)._lowering(np.zeros(1)).func
    assert func.body.depth < MAX_DEPTH


def test_a_handler_cannot_turn_a_refusal_into_another_answer():
    def forgiving(x):
        with contextlib.suppress(Exception):
            x = np.argsort(x)
        return x

    with pytest.raises(jittir.TraceError, match=r"np\.argsort"):
        strict(forgiving)(ramp(3))


def test_a_traced_array_is_of_no_use_afterwards():
    with pytest.raises(jittir.TraceError) as caught:
        strict(lambda x: (y := x + 1, np.argsort(y)))(ramp(3))
    [leaked] = next(each.locals["args"] for each in caught.traceback[::-1] if "args" in each.locals)
    with pytest.raises(jittir.TraceError, match="outlived"):
        leaked + 1


def test_endless_recursion_is_an_error_and_no_crash():
    def endless(x):
        return sum(map(endless, [x]))

    with pytest.raises(jittir.TraceError, match="nested"):
        strict(endless)(ramp(3))
    with pytest.raises(RecursionError):
        jittir.jit(endless)(ramp(3))


@pytest.mark.parametrize(
    ("make", "name"),
    [(np.ma.ones, "masked"), (lambda shape: np.ones(shape).view(np.matrix), "matrix")],
)
def test_a_subclass_with_a_meaning_is_refused_by_name(make, name):
    with pytest.raises(TypeError, match=name):
        strict(lambda x: x.T)(make((2, 2)))
