"""The Python side of a call from numba: loading the kernel, and every call but the common one.

The code that numba compiles holds a pickled `Bridge`, and neither an address nor a symbol of ours. So
when numba loads that code from its cache into another process, there is nothing to dangle.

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
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn

import numpy as np

from jittir.codegen.failure import MAX_DETAILS
from jittir.runtime.entry import Entry

if TYPE_CHECKING:
    from jittir.driver.kernel import Kernel

FORMAT = 1
"""Of the frame, the steps and the detailed entry, all of which numba's cache keeps."""

RESULT = 0
DETAILS = 1

_pending: dict[int, BaseException] = {}
"""By thread. Not a `threading.local`: prange's threads get a new Python state each time they take the GIL."""


class PendingError(Exception):
    """Compiled code can only raise what was fixed when it was compiled, so it raises this.

    numba makes the instance as the error reaches Python, and making it raises the real one.
    """

    def __new__(cls) -> NoReturn:
        error = _pending.pop(threading.get_ident(), None) or RuntimeError("a kernel failed")
        if sys._getframe().f_back is None:
            # No Python called this: it is one of prange's own threads, whose exceptions numba drops.
            logging.getLogger("jittir").error("a kernel failed under prange: %r", error)
        raise error


@cache
def resident_kernel(pickled: bytes) -> Kernel:
    kernel: Kernel = pickle.loads(pickled)
    return kernel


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
            _pending[threading.get_ident()] = error
            return True
        return None

    def load(self, frame: Any) -> None:
        """Give the address of the code for contiguous, disjoint arrays."""
        function = self._entry.with_details
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))  # numba never unloads the caller either.
        frame[RESULT] = ctypes.cast(function, ctypes.c_void_p).value

    def explain(self, frame: Any) -> None:
        """Raise what that code's return value means."""
        raise self._entry.failures[frame[RESULT] - 1].exception(frame[DETAILS : DETAILS + MAX_DETAILS])

    def measure(self, frame: Any) -> None:
        """Check the arguments, and give the shapes of the outputs."""
        kernel = resident_kernel(self.pickled)
        positions = [k for k in range(len(self.slots)) if k not in self.left_out]
        arguments = {kernel._func.params[k].name: self._argument(frame, k) for k in positions}
        call = kernel._signature.bind(
            (), arguments, lambda buffer, shape, dtype: np.broadcast_to(np.empty((), dtype), shape)
        )
        for k in self.left_out:
            start = self.offsets[k] + 1
            frame[start : start + call.values[k].ndim] = call.values[k].shape

    def run(self, frame: Any) -> None:
        resident_kernel(self.pickled)(*[self._argument(frame, k) for k in range(len(self.slots))])

    def _argument(self, frame: Any, position: int) -> Any:
        (dtype, rank), start = self.slots[position], self.offsets[position]
        if rank is None:
            return np.frombuffer(frame, dtype, 1, 8 * start)[0]
        data, *layout = frame[start : start + 1 + 2 * rank]
        shape, strides = tuple(layout[:rank]), tuple(layout[rank:])
        if 0 in shape:
            return np.empty(shape, dtype)
        # Types have already told which may be written.
        memory = {"data": (data, False), "shape": shape, "strides": strides, "typestr": f"V{dtype.itemsize}"}
        return np.asarray(SimpleNamespace(__array_interface__={"version": 3, **memory})).view(dtype)

    @property
    def _entry(self) -> Entry:
        return resident_kernel(self.pickled)._family.entry()
