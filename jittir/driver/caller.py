"""The Python path of a kernel's call, which puts a native entry in front of itself for calls that repeat."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jittir.calling.signature import Call
from jittir.driver.family import Family, Route
from jittir.ir.reporting import reporting_bugs

MAX_ENTRIES = 8
"""Each takes milliseconds to make, and lengthens the way to the ones before it."""

_MAX_FORMS = 256


class Caller:
    """The end of the chain of entries that `owner.__call__` starts. Nothing here keeps `owner` alive."""

    def __init__(self, family: Family, owner: Any) -> None:
        self._family = family
        self._owner = weakref.ref(owner)
        self._calls: dict[Hashable, int] = {}
        self._entries = 0

    def call(self, /, *args: object, **kwargs: object) -> Any:
        """Run on arrays and scalars. Write-only buffers that are left out are allocated and returned."""
        family, given = self._family, (*args, *kwargs.values())
        kinds = tuple(map(type, given))
        for value, kind in zip(given, kinds, strict=True):
            if kind is not np.ndarray and hasattr(kind, "__jittir_call__"):
                return value.__jittir_call__(family.func, args, kwargs)  # type: ignore[attr-defined]
        call = family.bind(args, kwargs)
        route = family.run(call)
        if route is not None and self._entries < MAX_ENTRIES:
            opaque = [
                call.values[k].dtype for k, b in family.signature.buffers.items() if b.dtype.kind == "opaque"
            ]
            if self._is_second((kinds, tuple(kwargs), route, *opaque)):
                self._add_entry(route, call, args, kwargs)
        return call.result

    def _is_second(self, form: Hashable) -> bool:
        if len(self._calls) > _MAX_FORMS:
            self._calls.clear()
        count = self._calls[form] = self._calls.get(form, 0) + 1
        return count == 2

    def _add_entry(
        self, route: Route, call: Call, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        from jittir.runtime.fastcall import Argument, native_entry

        family, owner = self._family, self._owner()
        names = [param.name for param in family.func.params]
        positions = *range(len(args)), *map(names.index, kwargs)
        given = {positions[k]: (Argument(k), value) for k, value in enumerate((*args, *kwargs.values()))}
        new = tuple([k for k in range(len(names)) if k not in given])
        result = new[0] if len(new) == 1 else new or None
        description = family.describe(
            route, call, given, positional=len(args), keywords=tuple(kwargs), result=result
        )
        if owner is None or description is None:
            return
        with reporting_bugs("generating the native entry", family.func):
            entry = native_entry(description, owner.__call__, cache=family.options.cache)
        if entry is not None:
            # If two threads get here at once, one entry may be lost. Its calls then stay on this path.
            owner.__call__ = entry
            self._entries += 1
