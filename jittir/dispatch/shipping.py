"""Pickles a jitted function's traces, so that another process need only compile them."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import fields
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np

from jittir.dispatch.traces import Traces
from jittir.dispatch.values import Identity
from jittir.ir.func import PrimFunc
from jittir.version import __version__

Shipment: TypeAlias = tuple[tuple[str, ...], list[tuple[bytes, bytes]]]
"""The versions that made it, then a pickled key and traces for each kind of call."""

_VERSIONS = __version__, np.__version__, sys.version, "traces 2"
"""The last item changes with the classes that a trace is made of."""


class _NotPortableError(Exception):
    """An object that has no name by which another process could know it."""


def pack(kinds: Mapping[Hashable, Traces]) -> Shipment:
    packed = []
    for key, traces in list(kinds.items()):
        # The receiver traces again whatever cannot be pickled.
        with suppress(_NotPortableError, pickle.PicklingError, AttributeError, TypeError, RecursionError):
            stream = io.BytesIO()
            _NodePickler(stream).dump(traces.without_code())
            packed.append((pickle.dumps(_portable(key)), stream.getvalue()))
    return _VERSIONS, packed


def unpack(shipment: Shipment, key: Hashable) -> Traces | None:
    """The traces for `key`, if they were sent."""
    versions, packed = shipment
    for label, stored in packed if versions == _VERSIONS else ():
        with suppress(_NotPortableError, ImportError, AttributeError):
            if pickle.loads(label) == _portable(key):
                traces: Traces = pickle.loads(stored)
                return traces
    return None


class _NodePickler(pickle.Pickler):
    """Pickles a PrimFunc as nodes. Its usual pickle is text, which would not share variables with guards."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is PrimFunc:
            return PrimFunc, tuple([getattr(value, field.name) for field in fields(value)])
        if type(value) is MappingProxyType:
            return _read_only, (dict(value),)
        return NotImplemented


def _read_only(mapping: dict[Any, Any]) -> Mapping[Any, Any]:
    return MappingProxyType(mapping)


def _portable(key: Any) -> Hashable:
    if type(key) is Identity:
        raise _NotPortableError
    return tuple(map(_portable, key)) if type(key) is tuple else key
