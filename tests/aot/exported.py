"""Kernels to export, and ways to build and call what comes out."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.kernels import function

PAD = function(
    "x: float32[n, m]; y: float32[n, m + 4]; fill: float32",
    """
    for i, j in T.grid(n, m + 4):
        y[i, j] = T.if_then_else(2 <= j and j < m + 2, x[i, j - 2], fill)
    """,
)

GATHER = function(
    "table: int32[n]; at: int32[m]; out: int32[m]",
    """
    for i in range(m):
        out[i] = table[at[i]]
    """,
)


def padded(x, fill):
    return np.pad(x, ((0, 0), (2, 2)), constant_values=fill)


def needs(*tools):
    missing = [tool for tool in tools if not shutil.which(tool)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}; .ci/run installs them")


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor(array, **changes):
    """The tensor that numpy itself makes of an array, with some fields changed."""
    capsule = array.__dlpack__()
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    made = DLTensor.from_address(pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))
    copy = DLTensor.from_buffer_copy(made)
    copy.capsule = capsule
    for field, value in changes.items():
        setattr(copy, field, (ctypes.c_int64 * len(value))(*value) if isinstance(value, tuple) else value)
    return ctypes.pointer(copy)


def checked_entry(path, name):
    """Calls NAME_dl, on tensors or arrays, and gives the message for its code."""
    library = ctypes.CDLL(str(path))
    message = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int)((f"{name}_error", library))

    def call(*arguments):
        passed = [tensor(each) if isinstance(each, np.ndarray) else each for each in arguments]
        return message(library[f"{name}_dl"](*passed)).decode()

    return call
