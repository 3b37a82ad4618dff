"""Converts an argument, or `out=`, to an array or a scalar of the declared type, or says why it cannot."""

from __future__ import annotations

import math
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from jittir.ir.dtype import DType
from jittir.ir.func import Param, declared_dtype

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

DLPACK_HOST_DEVICES = (1, 3, 11)
"""Ordinary memory, and the pinned host memory of CUDA and ROCm."""


@cache
def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """The numpy type of one lane."""
    return np.dtype(f"V{dtype.itemsize}" if dtype.kind == "opaque" else str(dtype.scalar))


def c_dtype(param: Param) -> DType:
    """The type of a scalar or of a buffer's elements. One that C lacks is passed as an unsigned integer."""
    dtype = declared_dtype(param)
    has_c_type = dtype.is_integer or (dtype.kind == "float" and dtype.bits > 16)
    return dtype if has_c_type else DType("uint", dtype.bits)


def as_array(name: str, value: Any) -> Array:
    """A plain numpy array over the memory of `value`, never a copy."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ndarray):
        _refuse_lossy_subclass(name, value)
        return np.asarray(value)
    if isinstance(value, np.generic):
        return np.broadcast_to(value, ())  # Read-only, since a write would be lost.
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError, BufferError):
        if hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__"):
            return _from_dlpack(name, value)
    raise TypeError(
        f"argument {name}: expected a numpy array, or a DLPack or buffer-protocol object, "
        f"got {type(value).__name__}"
    )


def _refuse_lossy_subclass(name: str, array: Array) -> None:
    # By name, because importing numpy.ma just to ask is slow.
    for base in type(array).__mro__:
        if base.__module__.partition(".")[0] == "numpy":
            if base.__name__ == "MaskedArray":
                raise TypeError(
                    f"argument {name}: expected a plain array, got a masked array (numpy.ma.MaskedArray), "
                    "whose mask would be lost; pass its .filled(value) or .data"
                )
            if base.__name__ == "matrix":
                raise TypeError(
                    f"argument {name}: expected a plain array, got a numpy.matrix; pass np.asarray of it"
                )


def _from_dlpack(name: str, value: Any) -> Array:
    kind = type(value).__name__
    device = int(value.__dlpack_device__()[0])
    if device not in DLPACK_HOST_DEVICES:
        raise ValueError(f"argument {name}: expected CPU memory, got a {kind} on DLPack device type {device}")
    # Torch negates lazily, and its DLPack export forgets that.
    if callable(is_neg := getattr(value, "is_neg", None)) and is_neg():
        raise TypeError(f"argument {name}: this {kind} has a pending negation; pass its .resolve_neg()")
    try:
        if str(getattr(value, "dtype", "")) == "torch.bfloat16":
            return _as_bfloat16(name, value)
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"argument {name}: this {kind} cannot share its memory: {error}") from error


def _as_bfloat16(name: str, tensor: Any) -> Array:
    """numpy's DLPack import has no bfloat16, so the tensor goes through int16."""
    try:
        bfloat16 = import_module("ml_dtypes").bfloat16
    except ImportError as error:
        raise TypeError(
            f"argument {name}: numpy needs ml_dtypes for bfloat16: pip install ml_dtypes"
        ) from error
    array: Array = np.from_dlpack(tensor.view(import_module("torch").int16)).view(bfloat16)
    return array


def check_dtype(name: str, array: Array, dtype: DType) -> None:
    actual = array.dtype
    if dtype.kind == "opaque":
        if actual.hasobject or actual.itemsize != dtype.itemsize:
            raise TypeError(
                f"argument {name}: expected a dtype of {dtype.itemsize} bytes that holds no objects, "
                f"got {actual}"
            )
    elif actual != numpy_dtype(dtype):
        if not actual.isnative and actual.newbyteorder("=") == numpy_dtype(dtype):
            raise TypeError(f"argument {name}: expected dtype {dtype} in native byte order, got {actual.str}")
        raise TypeError(f"argument {name}: expected dtype {dtype}, got {actual}")


def check_writable(name: str, array: Array) -> None:
    if not array.flags.writeable:
        raise ValueError(f"argument {name}: expected a writable array, got a read-only one")


def as_output(
    out: Any, dtype: np.dtype[Any] | None = None, shape: tuple[Any, ...] | None = None, name: str = "out"
) -> Any:
    """The writable array behind `out`, or `out` itself if it is traced. None allows any dtype or shape."""
    is_traced = type(out) is not np.ndarray and hasattr(type(out), "__jittir_call__")
    array = out if is_traced else as_array(name, out)
    if dtype is not None and array.dtype != dtype:
        raise TypeError(f"argument {name}: expected dtype {dtype}, got {array.dtype}")
    if shape is not None and array.shape != shape:
        raise ValueError(f"argument {name}: expected shape {shape}, got {array.shape}")
    if not is_traced:
        check_writable(name, array)
    return array


def one_for_each_result(out: Any, count: int) -> dict[str, Any]:
    """What `out` gives for each of `count` results, under the name that error messages use for it."""
    given = out if isinstance(out, tuple) else (out,)
    if len(given) != count:
        expected = "one array" if count == 1 else f"a tuple of {count} arrays"
        got = f"a tuple of {len(given)}" if given is out else f"one {type(out).__name__}"
        raise ValueError(f"argument out: expected {expected}, one for each result, got {got}")
    return {"out": given[0]} if count == 1 else {f"out[{k}]": value for k, value in enumerate(given)}


def as_scalar(name: str, value: Any, dtype: DType) -> np.generic:
    """`value` as a scalar of `dtype`. A float is rounded; no other value is ever changed."""
    if type(value) is np.ndarray and value.ndim == 0:
        value = value[()]
    if dtype.kind == "opaque":
        if isinstance(value, np.generic) and not value.dtype.hasobject and value.nbytes == dtype.itemsize:
            return np.void(value.tobytes())
        raise _wrong_kind(name, f"a numpy scalar of {dtype.itemsize} bytes", value)
    is_integer = isinstance(value, int | np.integer | np.bool_) and not isinstance(value, np.timedelta64)
    if dtype.kind == "float":
        if not is_integer and not isinstance(value, float | np.floating):
            raise _wrong_kind(name, f"a real number ({dtype})", value)
        return _as_float(name, value, dtype)
    if not is_integer:
        raise _wrong_kind(name, "a bool" if dtype.kind == "bool" else f"an integer ({dtype})", value)
    low, high = dtype.limits
    if not low <= int(value) <= high:
        raise ValueError(f"argument {name}: expected a value from {low} to {high} ({dtype}), got {value}")
    result: np.generic = numpy_dtype(dtype).type(int(value))
    return result


def _as_float(name: str, value: Any, dtype: DType) -> np.generic:
    try:
        with np.errstate(all="ignore"):
            result: np.floating[Any] = numpy_dtype(dtype).type(value)
        if not math.isinf(result) or value in (math.inf, -math.inf):
            return result
    except OverflowError:
        pass
    raise ValueError(f"argument {name}: expected a value within the range of {dtype}, got {value}")


def _wrong_kind(name: str, expected: str, value: object) -> TypeError:
    return TypeError(f"argument {name}: expected {expected}, got {type(value).__name__}")
