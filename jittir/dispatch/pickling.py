"""A jitted function pickles as its Python function and its traces. Code is compiled where it arrives.

Format 1 is the function, by name or by value, the keywords of `jit`, and the traces. The traces only save
time: the receiver uses them if its versions match and the function captures the same values there.

Stored pickles name the `load_` functions, so these stay here and read every format there has been.
"""

from __future__ import annotations

import pickle
import sys
from contextvars import ContextVar
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from jittir.dispatch.shipping import Shipment, pack
from jittir.interop.pickling import check_format, chosen_options

if TYPE_CHECKING:
    from jittir.dispatch.function import Jitted

FORMAT = 1

_in_cloudpickle: ContextVar[bool] = ContextVar("in_cloudpickle", default=False)
_in_token: ContextVar[bool] = ContextVar("in_token", default=False)


def reduce_jitted(jitted: Jitted) -> tuple[object, ...]:
    dispatcher = jitted._dispatcher
    module, name = getattr(jitted, "__module__", ""), getattr(jitted, "__qualname__", "")
    is_named = _named(module, name) is jitted
    # The receiver's __main__ may be another program, so its functions go by value where cloudpickle allows.
    has_cloudpickle = _in_cloudpickle.get() or find_spec("cloudpickle") is not None
    if is_named and not (has_cloudpickle and _goes_by_value(module)):
        return load_by_name, (FORMAT, module, name, _traces(jitted))
    if has_cloudpickle and not _in_cloudpickle.get():
        outer = _in_cloudpickle.set(True)
        try:
            return pickle.loads, (import_module("cloudpickle").dumps(jitted),)
        finally:
            _in_cloudpickle.reset(outer)
    # The function comes as state, since it may refer back to `jitted`.
    return (
        load_blank,
        (FORMAT,),
        (dispatcher.function, _keywords(jitted), _traces(jitted)),
        None,
        None,
        load_state,
    )


def dask_token(jitted: Jitted) -> object:
    outer = _in_token.set(True)  # For the jitted functions that this one calls.
    try:
        return (
            "jittir.jit",
            import_module("dask.base").tokenize(jitted._dispatcher.function),
            _keywords(jitted),
        )
    finally:
        _in_token.reset(outer)


def _keywords(jitted: Jitted) -> dict[str, Any]:
    options, dynamic, copy, strict = jitted._dispatcher.settings
    return chosen_options(options) | {"dynamic": dynamic, "copy": copy} | ({"strict": True} if strict else {})


def _traces(jitted: Jitted) -> Shipment | None:
    return None if _in_token.get() else pack(jitted._dispatcher.kinds)


def load_by_name(version: int, module: str, name: str, traces: Any) -> Any:
    check_format(version, FORMAT)
    jitted = attrgetter(name)(import_module(module))
    jitted._dispatcher.shipped = traces
    return jitted


def load_blank(version: int) -> Jitted:
    from jittir.dispatch.function import Jitted

    check_format(version, FORMAT)
    return Jitted.__new__(Jitted)


def load_state(jitted: Jitted, state: tuple[Any, ...]) -> None:
    from jittir.dispatch.function import settings_of

    function, keywords, traces = state
    type(jitted).__init__(jitted, function, settings_of(**keywords))
    jitted._dispatcher.shipped = traces


def _named(module: str, name: str) -> object:
    try:
        return attrgetter(name)(sys.modules[module])
    except (KeyError, AttributeError):
        return None


def _goes_by_value(module: str) -> bool:
    registered = import_module("cloudpickle").list_registry_pickle_by_value()
    return module == "__main__" or any(f"{module}.".startswith(f"{each}.") for each in registered)
