"""The Python side of a call from numba: it loads the kernel, words errors, and makes the unusual calls.

The code that numba compiles holds a pickled `Bridge`, and no address or symbol of ours. So it stays
valid when numba loads it from its cache into another process.

The two sides talk through a frame of 64-bit words on the caller's stack:

    RESULT    DETAILS...    then for each parameter: a scalar's bytes, or data, shape..., strides...
"""

from __future__ import annotations

import ctypes
import logging
import pickle
import sys
import threading
from functools import cache
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from jittir.codegen.failure import MAX_DETAILS
from jittir.driver.caller import Executable
from jittir.driver.family import Family

FORMAT = 1
"""The version of what numba's cache depends on: the frame, the steps, and the kernel's C signature."""

ENTRY_VARIABLE = "jittir.entry"
"""The LLVM global in which a call site keeps the address of its kernel."""

RESULT = 0
DETAILS = 1

_pending: dict[int, BaseException] = {}
"""The error that each thread is about to raise. A `threading.local` would lose it on numba's workers, which
get a new Python thread state each time they take the GIL."""

_prange = threading.local()
"""Holds a flag that must last only until the worker gives the GIL back."""


class PendingError(Exception):
    """Compiled code can only raise what was fixed when it was compiled, so it raises this.

    numba makes the instance as the error reaches Python, and making it raises the real one.
    """

    def __new__(cls) -> NoReturn:
        error = _pending.pop(threading.get_ident(), None) or RuntimeError("a kernel failed")
        is_on_a_worker = sys._getframe().f_back is None
        if is_on_a_worker and not hasattr(_prange, "collects_error"):
            logging.getLogger("jittir").error(
                "a kernel failed on a thread whose errors numba drops: %r", error
            )
        raise error


def postpone(error: BaseException) -> None:
    """Make `error` the one that this thread's next `PendingError` raises."""
    _pending[threading.get_ident()] = error


def announce_collection() -> None:
    """Say that the error which this worker is about to raise will be passed on to the loop's caller."""
    _prange.collects_error = True


@cache
def _resident_kernel(pickled: bytes) -> Executable:
    """Kept until the process ends, since compiled code holds the address of its machine code."""
    kernel: Executable = pickle.loads(pickled)
    return kernel


def resident_family(pickled: bytes) -> Family:
    return _resident_kernel(pickled)._family


class ArgumentSlot(NamedTuple):
    dtype: np.dtype[Any]
    rank: int | None
    """None for a scalar."""


class Bridge(NamedTuple):
    pickled: bytes
    slots: tuple[ArgumentSlot, ...]
    left_out: tuple[int, ...]
    """The positions of the outputs that the caller allocates."""
    format: int = FORMAT

    @property
    def offsets(self) -> list[int]:
        """Where each parameter's words start, and then the length of the frame."""
        sizes = [1 + 2 * (slot.rank or 0) for slot in self.slots]
        return list(accumulate(sizes, initial=DETAILS + MAX_DETAILS))

    def __call__(self, step: str, address: int) -> Literal[True] | None:
        """Run the method `step` on the frame at `address`. True if it left a `PendingError`."""
        try:
            if self.format != FORMAT:
                raise RuntimeError("numba cached this function with another release of jittir; clear it")
            getattr(self, step)((ctypes.c_int64 * self.offsets[-1]).from_address(address))
        except BaseException as error:
            # A traceback would keep views of memory that numba is about to free.
            error.__traceback__ = error.__cause__ = error.__context__ = None
            postpone(error)
            return True
        return None

    def load(self, frame: Any) -> None:
        """Give the address of the code for contiguous, disjoint arrays."""
        function = resident_family(self.pickled).entry().with_details
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))  # numba never unloads the caller either.
        frame[RESULT] = ctypes.cast(function, ctypes.c_void_p).value

    def explain(self, frame: Any) -> None:
        """Raise what that code's return value means."""
        resident_family(self.pickled).entry().fail(frame[RESULT], frame[DETAILS : DETAILS + MAX_DETAILS])

    def measure(self, frame: Any) -> None:
        """Check the arguments, and give the shapes of the outputs."""
        family = resident_family(self.pickled)
        positions = [k for k in range(len(self.slots)) if k not in self.left_out]
        arguments = {family.func.params[k].name: self._argument(frame, k) for k in positions}
        call = family.signature.bind(
            (), arguments, lambda buffer, shape, dtype: np.broadcast_to(np.empty((), dtype), shape)
        )
        for k in self.left_out:
            start = self.offsets[k] + 1
            frame[start : start + call.values[k].ndim] = call.values[k].shape

    def run(self, frame: Any) -> None:
        _resident_kernel(self.pickled)(*[self._argument(frame, k) for k in range(len(self.slots))])

    def _argument(self, frame: Any, position: int) -> Any:
        (dtype, rank), start = self.slots[position], self.offsets[position]
        if rank is None:
            return np.frombuffer(frame, dtype, 1, 8 * start)[0]
        data, *layout = frame[start : start + 1 + 2 * rank]
        shape, strides = tuple(layout[:rank]), tuple(layout[rank:])
        if 0 in shape:
            return np.empty(shape, dtype)
        # Marked writable, since typing has refused a read-only array for a written buffer.
        memory = {"data": (data, False), "shape": shape, "strides": strides, "typestr": f"V{dtype.itemsize}"}
        return np.asarray(SimpleNamespace(__array_interface__={"version": 3, **memory})).view(dtype)
