"""Private copies of the arrays that a kernel writes, with the same strides, alignment and overlaps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from jittir.calling.arguments import Array
from jittir.calling.signature import Signature
from jittir.runtime.allocation import as_raw, dense_copy, new_array

_PAGE = 4096
_POISON = 0xA5
"""Fills outputs, since one that already holds the answer would hide a variant that writes nothing."""


class Difference(NamedTuple):
    position: int
    """The position of the parameter."""
    where: tuple[int, ...]
    found: Any
    expected: Any


@dataclass(slots=True)
class _Span:
    """A range of addresses that holds one array, or several that overlap."""

    start: int
    stop: int
    positions: list[int]


class Workspace:
    def __init__(self, signature: Signature, args: Sequence[object]) -> None:
        call = signature.bind(args, {}, lambda _, shape, dtype: new_array(shape, dtype, zeroed=True))
        self.values, self.sizes = call.values, call.sizes
        self._written = sorted(signature.written)
        self._outputs: list[Array] = []
        self._state: list[tuple[Array, Array]] = []
        for span in _spans({k: self.values[k] for k in signature.buffers}):
            if signature.written.isdisjoint(span.positions):
                continue
            is_output = len(span.positions) == 1 and span.positions[0] in signature.optional
            memory = self._relocate(span, keep_contents=not is_output)
            if is_output:
                self._outputs.append(memory)
            else:
                self._state.append((memory, memory.copy()))

    @property
    def has_state(self) -> bool:
        """Whether a call may read what the last one wrote."""
        return bool(self._state)

    def restore_state(self) -> None:
        for memory, initial in self._state:
            memory[...] = initial

    def reset(self) -> None:
        self.restore_state()
        for memory in self._outputs:
            memory[...] = _POISON

    def results(self) -> dict[int, Array]:
        return {k: dense_copy(self.values[k]).view(self.values[k].dtype) for k in self._written}

    def difference(self, expected: Mapping[int, Array], *, exact: bool) -> Difference | None:
        for k in self._written:
            found = self.values[k]
            if (differing := _differing(found, expected[k], exact)).any():
                where = tuple(map(int, np.unravel_index(differing.argmax(), found.shape)))
                return Difference(k, where, found[where], expected[k][where])
        return None

    def _relocate(self, span: _Span, keep_contents: bool) -> Array:
        block = np.zeros(span.stop - span.start + _PAGE, np.uint8)
        memory = block[(span.start - block.ctypes.data) % _PAGE :][: span.stop - span.start]
        for k in span.positions:
            old = self.values[k]
            new = np.ndarray(old.shape, old.dtype, memory, old.ctypes.data - span.start, old.strides)
            if keep_contents:
                as_raw(new)[...] = as_raw(old)
            self.values[k] = new
        return memory


def _spans(arrays: Mapping[int, Array]) -> list[_Span]:
    spans: list[_Span] = []
    for (start, stop), k in sorted((byte_bounds(array), k) for k, array in arrays.items() if array.size):
        if spans and start < spans[-1].stop:
            spans[-1].stop = max(stop, spans[-1].stop)
            spans[-1].positions.append(k)
        else:
            spans.append(_Span(start, stop, [k]))
    return spans


def _differing(found: Array, expected: Array, exact: bool) -> Array:
    """Which elements differ. Bits are compared, except that all NaNs are equal."""
    bits = f"{'u' if found.itemsize in (1, 2, 4, 8) else 'V'}{found.itemsize}"
    differing = np.asarray(found.view(bits) != expected.view(bits))
    if found.dtype.kind != "f" or not differing.any():
        return differing
    with np.errstate(all="ignore"):
        same = np.isnan(found) & np.isnan(expected)
        if not exact:
            # Reordered sums cancel differently, so the tolerance scales with the largest value.
            scale = np.abs(expected).max(initial=0, where=np.isfinite(expected))
            same |= np.abs(found - expected) <= scale * np.sqrt(np.finfo(found.dtype).eps)
    return np.asarray(differing & ~same)
