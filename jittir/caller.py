"""The Python path of a kernel's call, which puts a native entry in front of itself for calls that repeat."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.family import Family
from jittir.signature import Call
from jittir.variant import Arrangement, reporting_bugs

if TYPE_CHECKING:
    from jittir.runtime.fastcall import Description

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
        arrangement = family.run(call)
        if arrangement is not None and not arrangement.overlapping and self._entries < MAX_ENTRIES:
            opaque = [
                call.values[k].dtype for k, b in family.signature.buffers.items() if b.dtype.kind == "opaque"
            ]
            if self._is_second((kinds, tuple(kwargs), arrangement, *opaque)):
                self._add_entry(call, arrangement, args, kwargs)
        return call.result

    def _is_second(self, form: Hashable) -> bool:
        if len(self._calls) > _MAX_FORMS:
            self._calls.clear()
        count = self._calls[form] = self._calls.get(form, 0) + 1
        return count == 2

    def _add_entry(
        self, call: Call, arrangement: Arrangement, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> None:
        from jittir.runtime.fastcall import native_entry

        owner, description = self._owner(), self._describe(call, arrangement, args, kwargs)
        if owner is None or description is None:
            return
        # If two threads get here at once, one entry may be lost. Its calls then stay on this path.
        with reporting_bugs("generating the native entry", self._family.func):
            entry: Callable[..., Any] | None = native_entry(
                description, owner.__call__, cache=self._family.options.cache
            )
        if entry is not None:
            owner.__call__ = entry
            self._entries += 1

    def _describe(
        self, call: Call, arrangement: Arrangement, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Description | None:
        """Calls like this one. None if an array came as another type than ndarray."""
        from jittir.runtime.fastcall import (
            Argument,
            Description,
            GivenArray,
            GivenScalar,
            NewArray,
            Parameter,
        )

        family, given, chains = self._family, (*args, *kwargs.values()), dict(arrangement.strided)
        places = {name: len(args) + k for k, name in enumerate(kwargs)}
        parameters: list[Parameter] = []
        for k, param in enumerate(family.func.params):
            place, dtype = k if k < len(args) else places.get(param.name), call.values[k].dtype
            if place is None:
                parameters.append(NewArray(dtype, family.needs_zeroing(family.signature.buffers[k])))
            elif k not in family.signature.buffers:
                parameters.append(GivenScalar(Argument(place), type(given[place])))
            elif type(given[place]) is np.ndarray:
                parameters.append(GivenArray(Argument(place), dtype, chains.get(k)))
            else:
                return None
        new = tuple([k for k, parameter in enumerate(parameters) if isinstance(parameter, NewArray)])
        result = new[0] if len(new) == 1 else new or None
        entry = family.entry(arrangement)
        return Description(family.func, entry, len(args), tuple(kwargs), tuple(parameters), result)
