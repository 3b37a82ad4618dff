"""Every way to spell the ops that only move elements, and the errors that numpy gives for the wrong ways."""

import numpy as np
import pytest

import jittir
from tests.support.jitted import ramp
from tests.trace.numpy_oracle import DYNAMIC, ROUNDS, agree, cases, function_of

PADS = """
np.pad(m, 1)  |  np.pad(m, (1, 2))  |  np.pad(m, ((1, 2),))  |  np.pad(m, [[1], [2]])  |  np.pad(m, (1,))
np.pad(m, np.array([[1, 0], [0, 2]]))  |  np.pad(m, np.int8(1))  |  np.pad(m, np.uint8(1))  |  np.pad(m, 0)
np.pad(array=m, pad_width=1, mode='edge')  |  np.pad(m, 1.0)  |  np.pad(m, -1)  |  np.pad(m, True)
np.pad(m, (True, 2))  |  np.pad(m, (1, 2, 3))  |  np.pad(m, ((1, 2), (3,)))  |  np.pad(m, ())
np.pad(m, None)
np.pad(m, [[[1]]])  |  np.pad(m, [[[1, 2]]])  |  np.pad(m, 1, 'nope')
np.pad(m, 1, 'edge', constant_values=1)
np.pad(m, {1: 2})  |  np.pad(m, {-1: (1, 2), 0: 1})  |  np.pad(m, {2: 1})  |  np.pad(z, 1)
np.pad(z, 1, 'edge')
np.pad(m, 1, constant_values=(1, 2))  |  np.pad(m, 1, constant_values=((1, 2), (3, 4)))
np.pad(m, 1, constant_values=[[1], [2]])  |  np.pad(m, 1, constant_values=(1, 2, 3))
np.pad(m, 1, constant_values=-0.0)  |  np.pad(m, 1, constant_values=m.max())
np.pad(m, 1, constant_values=m[:2, :2])
np.pad(m, 1, constant_values=(m[0, 0], 7))  |  np.pad(m, 1, constant_values=m.shape[0])
np.pad(i, 1, constant_values=2.7)  |  np.pad(i, 1, constant_values=np.nan)
np.pad(i, 1, constant_values=2**40)
np.pad(m, 1, 'reflect', reflect_type='even')  |  np.pad(e, 1)  |  np.pad(e, 1, 'wrap')
np.pad(e, ((0, 0), (1, 1)), 'reflect')
np.pad(m, 1, 'empty')[1:-1, 1:-1]  |  np.pad(m, (0, -m.shape[1] % 3))  |  np.pad(m[0, 0], 1)
"""

SUBSCRIPTS = """
x[1]  |  x[-1, ::-1]  |  x[..., 1::2]  |  x[None, :, None, -2]  |  x[1, 2, 3]  |  x[1, 2, 3, ...]  |  x[()]
z[()]
z[...]  |  z[None]  |  z[0]  |  x[2]  |  x[-3]  |  x[0, 0, 0, 0]  |  x[..., ...]  |  x[1.0]  |  x[::0]
x[:1.5]
x[5:]  |  x[:, 9:-9:-2]  |  x[:, -9:9]  |  x[:, 2:1]  |  x[np.int8(1), np.uint64(2):]  |  x[:10**30]
x[::10**30]
x[:, ::-10**30]  |  x[10**30]  |  e[0]  |  e[:, 1]  |  e[::-1]  |  list(m)  |  list(z)  |  len(x)
x[np.array(1)]
m[i]  |  m[:, i]  |  m[i, i]  |  m[i[:, None], i]  |  x[1, :, i]  |  x[:, 1, i]  |  x[:, i, None, i]
x[..., i]
x[:, i, ..., i]  |  m[[0, -1]]  |  m[[]]  |  m[[[0], [1]], [1, 2]]  |  m[(0, 1),]  |  m[[3]]  |  m[[-4]]
m[[0.0]]
m[m]  |  m[i, i[:2]]  |  m[i[0]]  |  m[i[0], i[1]]  |  m[0][i[0], ...]  |  m[i[0, ...], 1]  |  m[[i[0], 1]]
e[i]
e[:, i]  |  e[:, [7]]  |  m[[7], []]  |  m[i[:0], i[:1] + 9]  |  m[range(2)]  |  m[i.astype('u8')]
m[i.astype('>i2')]
m[i.astype('i8') + 2**50]  |  m[np.array([True, False, True])]  |  m[:, [True, False, True, True]]
m[[True]]
x[:, np.eye(3, 4, dtype=bool)]  |  x[np.array([True, False]), :, 1]  |  m['a']  |  m[[[], []]]
np.take(m, i)  |  m.take(i, 1)  |  m.take(2)  |  m.take(-1, axis=0)  |  m.take([[1], [2]], -1)  |  m.take(12)
m.take([])
m.take(i * 9, 1, mode='wrap')  |  m.take(i * 9, mode='clip')  |  m.take(i, mode='no')  |  m.take(m)
m.take(i > 0)
m.take(i, 2)  |  e.take([0], mode='wrap')  |  e.take([0], 0, mode='clip')  |  e.take([], 0)  |  e.take([7], 1)
z.take([0, 0])
z.take(0, 0)  |  m.take(i.astype('u8'))  |  m.take([1.0])
np.array([4, 5, 6], like=x)[i]  |  m.take(i, 0, out=np.zeros_like(m))
m.take(i[:1], 0, out=np.zeros_like(m))
"""

SHAPES = """
x.reshape(-1)  |  x.reshape(4, -1)  |  x.reshape((3, 8))  |  x.reshape([2, 12], order='F')
np.reshape(x, 24)  |  x.reshape(5, -1)
np.reshape(x, shape=(-1, 2), copy=True)  |  x.reshape(-1, -1)  |  x.reshape(7)  |  x.reshape(np.array([6, 4]))
x.reshape(2.0, 12)
x.reshape()  |  x.reshape(24, order='c')  |  x.reshape(24, order='X')  |  e.reshape(-1, 3)
e.reshape(0, -1)  |  e.reshape(5, 0)
z.reshape(1, 1)  |  z.reshape(-1)  |  x[:1, :1, :1].reshape(())  |  x.reshape(x.shape[0], -1)  |  x.ravel()
x.T.ravel('F')
x.flatten()  |  x.flatten('F')  |  z.ravel()  |  x.T  |  x.mT  |  i.mT  |  x.transpose()  |  x.transpose(None)
x.transpose(1, 0, -1)
x.transpose([2, 0, 1])  |  np.transpose(x, axes=np.array([1, 2, 0]))  |  x.transpose(0, 1)
x.transpose(0, 0, 1)  |  x.transpose(0, 1, 3)
x.transpose(0.0, 1, 2)  |  i.transpose(0)  |  z.transpose(())  |  np.permute_dims(x, (1, 0, 2))
np.matrix_transpose(x)  |  x.swapaxes(0, -1)
np.swapaxes(x, axis1=1, axis2=1)  |  x.swapaxes(0, 3)  |  np.moveaxis(x, 0, -1)
np.moveaxis(x, [0, 1], [2, 0])  |  np.moveaxis(x, [0], [1, 2])
np.moveaxis(x, None, None)  |  np.rollaxis(x, 2)  |  np.rollaxis(x, 0, 3)  |  np.rollaxis(x, 1, -1)
np.rollaxis(x, 1, 4)
x[:1].squeeze()  |  np.squeeze(x[:1, :1], axis=(0, 1))  |  x.squeeze(0)  |  z.squeeze()  |  z.squeeze(0)
x[:1, :1, :1].squeeze()
np.expand_dims(x, -1)  |  np.expand_dims(m, (0, 3))  |  np.expand_dims(m, 3)  |  np.expand_dims(m, (0, 0))
np.expand_dims(m, None)
np.atleast_1d(z)  |  np.atleast_2d(i, z)  |  np.atleast_3d(z, i, m, x)  |  np.flip(x)  |  np.flip(x, (0, 2))
np.flip(z)  |  np.flip(x, 3)
np.fliplr(x)  |  np.flipud(m)  |  np.fliplr(i)  |  np.rot90(x, -1, (2, 0))  |  np.rot90(x, 2)
np.rot90(x, 4)  |  np.rot90(m)  |  np.rot90(i)  |  np.rot90(m, 1, (0, 0))
np.roll(x, 5)  |  np.roll(x, -1, 1)  |  np.roll(x, (1, 9), (0, 2))  |  np.roll(x, 1, (1, 1))
np.roll(x, (1, 2), 2)  |  np.roll(x, (1, 2))
np.roll(e, 1)  |  np.roll(z, 1)  |  np.roll(x, (1, 2, 3), (0, 1))  |  np.roll(m, m.shape[1] // 2, 1)
np.roll(m, 10**30, 0)
np.broadcast_to(i, (2, 3))  |  np.broadcast_to(z, 3)  |  np.broadcast_to(m[:1], shape=(0, 4))
np.broadcast_to(m, 4)  |  np.broadcast_to(z, -1)
np.broadcast_arrays(i[:, None], m, 1)  |  np.tile(m, 2)  |  np.tile(i, (2, 1, 2))  |  np.tile(m, (0, 1))
np.tile(z, ())  |  np.tile(m, -1)  |  np.tile(e, 2)
m.repeat(2)  |  np.repeat(m, 3, axis=0)  |  m.repeat([1, 0, 2], 0)  |  m.repeat([2], 1)  |  m.repeat(0, 1)
m.repeat(-1)  |  m.repeat([1, 2], 0)  |  z.repeat(2)
z.repeat(2, 0)  |  e.repeat(2, 0)  |  windows(m, (2, 2))  |  windows(m, 2, 1)  |  windows(m, (2, 2), (1, 1))
windows(m, 2)  |  windows(m, 5, 1)
windows(m, 0, 0)  |  windows(m, -1, 0)  |  windows(m, window_shape=2, axis=0, writeable=False)  |  x.copy('F')
np.copy(x)  |  np.copy(m[0, 0])
(x.shape, x.ndim, x.size, x.nbytes, np.shape(x), np.ndim(x), np.size(x))
(np.size(x, 1), np.isscalar(z), np.isscalar(z[()]))
m[0, 0].T  |  m[0, 0].reshape(())  |  m[0, 0].reshape(1)  |  np.squeeze(m[0, 0])  |  m[0, 0][...]
m[0, 0][()]  |  m[0, 0].copy()  |  np.roll(m[0, 0], 1)
m.astype('>f4')[0, 0][None]  |  m.astype('>f4').take(1)[None]  |  m.view('i4')
m.view(np.uint32).view('>f4')  |  m.view()
"""

JOINS = """
np.concatenate([m, m])  |  np.concatenate((m, m[:, :1], m), axis=-1)  |  np.concatenate([m, i], None)
np.concatenate(x)  |  np.concat([i, i])
np.concatenate([i, [1.5]])  |  np.concatenate([m, np.ones((1, 4), 'i1')])  |  np.concatenate([m, i])
np.concatenate([m, m.T])  |  np.concatenate([z, z])
np.concatenate([m, m], 2)  |  np.concatenate([i, i], dtype='f2')  |  np.concatenate([m, m], dtype=int)
np.concatenate([e, m[:, :3], e])
np.concatenate([m, m], dtype='u1', casting='unsafe')  |  np.concatenate([m, 1], axis=None)
np.concatenate([i, 1.5], axis=None)
np.concatenate([i, i], out=np.zeros_like(m, shape=6))
np.concatenate([i, i], out=np.zeros_like(m, shape=(1, 6)))
np.stack([m, m + 1], -1)  |  np.stack([z, 2])  |  np.stack(x, 1)  |  np.stack([m, m.T])
np.stack([m, m], 3)  |  np.stack(arrays=[i, i], dtype=float)
np.hstack([i, z, 2])  |  np.hstack([m, m])  |  np.vstack([i, i])  |  np.vstack([m, m[0]], dtype='f8')
np.dstack([m, m])  |  np.dstack([i, i])
np.column_stack([i, m])  |  np.append(m, 1)  |  np.append(m, m, axis=1)  |  np.diff(m)
np.diff(x, 2, axis=1)  |  np.diff(m > 3)  |  np.diff(z)  |  np.diff(m, -1)
np.split(m, 2, 1)  |  np.split(m, [1, 9, 2], axis=-1)  |  np.split(m, 2)  |  np.split(m, 0)
np.split(m, 1, 2)  |  np.array_split(m, 3, 1)  |  np.array_split(m, 5)
np.array_split(m, 0)  |  np.split(m, np.array([1]))  |  np.hsplit(m, 2)  |  np.hsplit(i, 3)
np.hsplit(z, 1)  |  np.vsplit(m, 3)  |  np.vsplit(i, 3)  |  np.dsplit(x, 2)  |  np.dsplit(m, 2)
np.zeros_like(m)  |  np.ones_like(m, int)  |  np.full_like(i, 2.7)  |  np.full_like(i, 2**40)
np.full_like(m, m[0])  |  np.full_like(m, [1, 2, 3, 4])
np.full_like(m, i)  |  np.full_like(m, m[None])  |  np.zeros_like(m, shape=(2, m.shape[0]))
np.zeros_like(m, shape=-1)  |  np.zeros_like(z)  |  np.empty_like(m).shape
np.zeros_like(m, device='cpu')  |  np.zeros((2, 2), like=m)  |  np.ones(2, 'i1', like=m)
np.full((2, 3), i, like=m)  |  np.full(2, 7, like=m)  |  np.array([z, 1], like=m)
"""

WRITES = """
y[1] = 0; y  |  y[::-2, 1:] = m[:2, :3]; y  |  y[...] = m[0]; y  |  y[0, 0] = z; y
y[None, 1] = m[None, None, 0]; y  |  y[1:] = y[:-1]; y
y[5:] = 1; y  |  y[0] = i; y  |  y[3] = 1; y  |  y[0] = [1, 2, 3, z]; y  |  y[:, 1] += i; y
y[0, 0] += 1; y  |  y[1:] += y[:-1]; y  |  y.fill(3); y
y[0, 0] = i; y  |  y.fill(m[0]); y  |  v = y[1:]; v *= 2; y, v  |  v = y.T[1]; y += 1; v
v = y[::2].T; v[1] = 9; y  |  v = y[0].copy(); y[0] = 0; v
s = y[0, 0]; y[0, 0] = 9; s  |  s = y[0, 0, ...]; y[0, 0] = 9; s  |  s = t = y.max(); s += 1; s, t
s = t = z.copy(); s += 1; s, t
v = y[[0, 1]]; v[...] = 0; y  |  v = y[i[0]]; y += 1; v  |  v = np.broadcast_to(y, (2, 3, 4)); y[0] = 0; v
windows(y, 2, 0)[0] = 1; y
np.broadcast_to(y, (2, 3, 4))[0] += 1; y  |  a, b = np.split(y, 2, 1); a += b; y  |  np.flip(y)[0] = 1; y
v = y.astype('f4', copy=False); v += 1; y
v = y.astype('f4'); v += 1; y  |  v = y.reshape(-1); v[::2] = 0; v  |  v = y.flatten(); v[0] = 0; y
v = np.asarray(y, like=y); v += 1; y
v = np.array(y, like=y); v += 1; y  |  v = np.roll(y, 0); v += 1; y  |  v = np.pad(y, 0); v += 1; y
v = +y; v += 1; y  |  v = np.diff(y, 0); v += 1; y
y[y > 5] = 0; y  |  y[i > 0] = z; y  |  y[np.eye(3, 4, dtype=bool)] = 1; y  |  np.add(y, 1, out=y[::-1]); y
np.sqrt(m[0], y); y  |  y += x; y
j = i.copy(); j += 0.5; j  |  j = i.copy(); j /= 2; j  |  j = i.copy(); j[0] = 2.7; j
j = i.copy(); j[0] = 2**40; j  |  j = i.copy(); j[:] = m[:, 0]; j
j = i.copy(); j[0] = np.int64(2**40); j  |  j = i.copy(); j[:] = np.int64(2**40); j
j = i.copy(); j[:] = np.float32('nan'); j  |  j = i.copy(); j **= 2; j
np.copyto(y, m[0]); y  |  np.copyto(y, 0, where=m > 4); y  |  j = i.copy(); np.copyto(j, m[:, 0]); j
np.clip(y, 2, 5, out=y); y  |  m.sum(0, out=y[0]); y
m.sum(0, out=y); y  |  np.round(m / 3, 1, y); y  |  s = y.max(); s[...] = 0; s
s = y.max(); s[None][0] = 0; s  |  y[i[0]] = 7; y  |  y[i[0], 1:] += 1; y
"""

ARGUMENTS = {
    "x": ramp(2, 3, 4),
    "m": ramp(3, 4),
    "i": np.array([2, -1, 0], np.int32),
    "z": np.array(5, np.float32),
    "e": ramp(0, 3),
}


@pytest.mark.parametrize(
    "source",
    cases(PADS + SUBSCRIPTS[1:] + SHAPES[1:] + JOINS[1:]) + [f"y = m.copy(); {c}" for c in cases(WRITES)],
)
def test_spelling(source):
    used = [name for name in ARGUMENTS if name in function_of("", source).__code__.co_names]
    for dynamic in DYNAMIC:
        agree(function_of(", ".join(used), source), *[ARGUMENTS[name] for name in used], dynamic=dynamic)


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_pads_of_any_width(mode):
    jitted = jittir.jit(lambda x, before, after: np.pad(x, (before, after), mode), dynamic=True)
    for size in (0, 1, 2, 3, 5):
        for widths in [(0, 0), (1, 0), (2, 3), (4, 5), (0, 11), (13, 1), (-1, 1)]:
            agree(jitted, ramp(size), *widths)


def test_slices_with_run_time_ends():
    for step in (1, -1, 2, -3):
        jitted = jittir.jit(lambda x, start, stop, step=step: x[start:stop:step], dynamic=True, strict=True)
        for ends in [(a, b) for a in (-7, -2, 3, 7) for b in (-7, -1, 4, 7)]:
            agree(jitted, ramp(5), *ends)


def moved(x, fill):
    y = np.pad(np.roll(x, 1, 1).T, 1, "reflect")[::-1].reshape(-1, 2)
    y = np.tile(y, 2)[[0, 3, -1]]
    y[0, 1::2] = fill
    return (
        y,
        np.pad(x, 1, constant_values=fill),
        np.pad(x, 1),
        np.full_like(x, fill),
        np.zeros_like(x),
        x[1, 1],
    )


@pytest.mark.parametrize(
    "name",
    cases(
        """
        >i4  |  >f8  |  f2  |  >c8  |  c16  |  g  |  M8[ns]  |  >m8[s]  |  S3  |  U2  |  V5  |  u1,f4
(2,)i2,S3
        bfloat16  |  float8_e5m2  |  float8_e4m3b11fnuz
        """
    ),
)
def test_any_dtype_moves_bit_for_bit(name):
    dtype = np.dtype(getattr(pytest.importorskip("ml_dtypes"), name) if "float" in name else name)
    noise = np.random.default_rng(0).integers(0, 256, 12 * dtype.itemsize, np.uint8)
    x = np.arange(12).astype(dtype) if dtype.char in "gU" else noise.view(dtype)
    fill = x[5:6].copy().reshape(())
    if dtype.char == "g":  # Some of its bytes are padding, which numpy fills at random.
        assert np.array_equal(jittir.jit(moved)(x.reshape(3, 4), fill)[0], moved(x.reshape(3, 4), fill)[0])
    else:
        agree(moved, x.reshape(3, 4), fill, compiled=ROUNDS > 1 or name in ("S3", "c16"), any_nan=False)
        agree(lambda x: np.stack([x, np.where(np.arange(12) % 2, x, x[::-1])]), x, any_nan=False)


@pytest.mark.parametrize("bits", [0x7FC00000, 0xFFC00000, 0x7FC01234, 0x7F800001, 0x80000000])
def test_a_fill_keeps_its_bits(bits):
    def padded(x):
        return np.pad(x, 1, constant_values=np.uint32(bits).view("f4"))

    agree(padded, ramp(9), compiled=True, any_nan=False)
