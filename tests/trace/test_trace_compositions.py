"""The functions that are put together from others agree with numpy in values, types and errors."""

import numpy as np
import pytest

from tests.trace.numpy_oracle import DYNAMIC, agree, awkward, cases, function_of

EXACT = """
x @ x.T  |  x[0] @ x.T  |  x @ x[0]  |  x[0] @ x[1]  |  u @ [1, 2, 3]  |  np.ones((2, 3), 'u1') @ u  |  x @ x
u[:, None] @ u.mT  |  x[:, :1] @ x  |  x @ x[0, 0]  |  x[:, :0] @ x[:0]
np.matmul(x, x.T, out=x[:, :3].copy())
u.dot(x)  |  np.dot(u, u[:, :, :2])  |  np.dot(x, 2)  |  np.dot(x[0], x[1])  |  np.dot(x, x)
np.inner(x, x)
np.tensordot(u, u)  |  np.tensordot(u, x, 1)  |  np.tensordot(x, u, ([0], [-2]))  |  np.tensordot(x, x)
np.tensordot(x, x[0], 0)  |  np.tensordot(x, x, (0, 1))
np.einsum('hwc->chw', u)  |  np.einsum('ba', x)  |  np.einsum('ij->', x)  |  np.einsum('...c,c', u, x[:, 0])
np.einsum('ij,kj,k->ki', x, x[:, :1], x[:, 0])  |  np.einsum('a...,...->...', u, x[:, 0])
np.einsum('ij', u)
y = x.copy(); v = np.einsum('ij->ji', y); v[0] = 1; y  |  np.einsum('ij,ij', x, x.T)
np.outer(x, [1, 2])  |  np.maximum.outer(x[0], u[0])  |  np.kron(x, np.ones((2, 2), 'u1'))
np.kron(x[0], u)
np.block([[x, u[0]], [x[:1], 1, 2, 3]])  |  np.block([x[0], 5])  |  np.block([[x[0]], x[0]])
np.block([(x, x)])
np.tril(x)  |  np.triu(u, -1)  |  np.triu(x[0], 1)  |  x.diagonal(1)  |  np.diagonal(u, -1, 2, 0)
x.diagonal(9)
y = x.copy(); d = y.diagonal(); y[0] = 1; d  |  x[0].diagonal()  |  np.diagonal(x, 0, 1, 1)
np.delete(x, -1, 0)  |  np.delete(x, 5)  |  np.delete(x, [0, 2], 1)  |  np.delete(x, np.s_[::2], 1)
np.delete(x, 3, 0)  |  np.delete(x, [], 0)
np.take_along_axis(x, x.argmax(1, keepdims=True), 1)  |  np.take_along_axis(x, np.array([[2, 0, -1, 1]]), 0)
np.take_along_axis(x, np.array([11, 0]), None)  |  np.take_along_axis(x, np.array([[4]]), 1)
np.select([x > 3, x > 1], [x, 2])  |  np.select([x[0] > 2], [1.5], x)  |  np.select([x > 2], [x], 300)
np.select([x > 2], [1, 2])
x.argmax()  |  u.argmin(1)  |  np.argmax(u, keepdims=True)  |  x[:0].argmax(0)  |  x[0, 0].argmin()
x.argmax(2)
np.diff(x, prepend=0)  |  np.diff(x, 2, 0, x[:1], 1.5)  |  np.fft.fftshift(u)  |  np.fft.ifftshift(x, 0)
np.meshgrid(x[0], u[0, 0], [1, 2])  |  np.meshgrid(x, x[0], indexing='ij', sparse=True)  |  np.meshgrid(x[0])
np.isclose(x, 2, atol=1)  |  np.isclose(3.0, u, 0.5)  |  np.nansum(x, 0)  |  np.nanmax(x)
np.nanmin(u, (0, 2))
y = u.copy(); y[..., [0, 2]] = y[..., [2, 0]]; y  |  y = x.copy(); y[[0, -1, 0]] = x; y
y = u.copy(); y[[0, 1], :, [2, 0]] = x[:2, :3]; y  |  y = u.copy(); y[0, :, [2, 0]] = x[:2, :3]; y
y = x.copy(); y[np.ix_([0, 2], [1, 3])] = [1, 0]; y  |  y = x.copy(); y[[3]] = 0; y
y = u.copy(); y[u[..., 0] > 2] = (1, 0, 1); y  |  y = u[..., :1].copy(); y[u[..., 0] > 2] = (1, 0, 1); y
x.__array_namespace__().flip(x)
"""

ROUNDED = """
np.gradient(x)  |  np.gradient(u, 0.3, axis=-1)  |  np.gradient(x, 2, np.float64(0.7))  |  np.gradient(x[:1])
np.average(u, -1, [1, 2, 1])  |  np.average(x, weights=x + 1)  |  np.average(x, 0, [1, -1, 0])
np.average(u, (1, 0), x[:, :2] + 1, keepdims=True)  |  np.average(x, weights=[1, 2])  |  np.average(x, 1)
np.linalg.norm(u)  |  np.linalg.norm(x, axis=-1, keepdims=True)  |  np.linalg.norm(x, 1, 0)
np.linalg.norm(x, 'fro')  |  np.nanmean(x, 1)
"""

AWKWARD = """
np.deg2rad(v)  |  np.degrees(v)  |  np.isposinf(v), np.isneginf(v)
np.isclose(v[:, None], v, equal_nan=True)
windows(v, 3).argmax(1), windows(v, 3).argmin(1)  |  np.nansum(windows(v, 2), 1)
np.nanmin(windows(v[2:], 2), 1), np.nanmax(v[:, None], 1), np.nanmean(v[:, None], 1)
"""


def operands(dtype):
    numbers = np.random.default_rng(0).integers(0, 6, 30).astype(dtype)
    return numbers[:12].reshape(3, 4), numbers[12:].reshape(2, 3, 3)


@pytest.mark.parametrize("dynamic", DYNAMIC)
@pytest.mark.parametrize("source", cases(EXACT))
def test_exactly_as_numpy(source, dynamic):
    for dtype in ("u1", "f4"):
        agree(function_of("x, u", source), *operands(dtype), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", DYNAMIC)
@pytest.mark.parametrize("source", cases(ROUNDED))
def test_as_numpy_up_to_rounding(source, dynamic):
    for dtype in ("u1", "f4"):
        agree(function_of("x, u", source), *operands(dtype), dynamic=dynamic, ulps=2)


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("source", cases(AWKWARD))
def test_on_awkward_values(source, dtype):
    agree(function_of("v", source), awkward(dtype))


@pytest.mark.parametrize("dtype", ["?", "i8", "f2", ">f4"])
def test_a_compiled_product_has_numpys_type(dtype):
    agree(lambda x, u: u @ x, *operands(dtype), compiled=True)
