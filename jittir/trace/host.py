"""Host steps: calls that run in Python, on real arrays, between the kernels of a trace.

The tracer only asks for them. Whoever runs the trace, which is `jittir.dispatch`, makes and records them.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from jittir.errors import TraceError
from jittir.trace.refusals import not_traced, refusal


class Host(Protocol):
    def allows_steps(self) -> bool: ...

    def host_step(
        self,
        callee: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        is_pure: bool = False,
        reason: TraceError | None = None,
    ) -> Any: ...

    def value_of(self, stand_in: Any) -> Any: ...

    def is_setting(self, stand_in: Any) -> bool: ...


current_host: ContextVar[Host | None] = ContextVar("host", default=None)


def host_step(
    callee: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    is_pure: bool = False,
    reason: TraceError | None = None,
) -> Any:
    """Makes the call with real values for its stand-ins, now and in every later call. Gives stand-ins.

    A pure step may be made twice, and any other never is. `reason` is the refusal that led here, which is
    raised where steps are not allowed.
    """
    if (host := current_host.get()) is None:
        raise reason or not_traced(name_of(callee))
    return host.host_step(callee, args, kwargs, is_pure=is_pure, reason=reason)


def allows_steps() -> bool:
    """Whether the call may run in parts, so that refusing an op only leaves it to Python."""
    return (host := current_host.get()) is not None and host.allows_steps()


def value_of(stand_in: Any) -> Any:
    """The real number or small array behind a stand-in. The trace is then valid for that value only."""
    if (host := current_host.get()) is None:
        raise refusal("Python needs the value of a traced array", "use np.where in place of a branch")
    return host.value_of(stand_in)


def setting_of(stand_in: Any) -> Any:
    """`value_of`, for a value that a form compiles in. One that keeps changing is not worth that."""
    if (host := current_host.get()) is not None and not host.is_setting(stand_in):
        raise refusal("an option of this call is computed, or keeps changing", "pass a constant")
    return value_of(stand_in)


def name_of(callee: Any) -> str:
    """As the user would spell it."""
    name = str(getattr(callee, "__qualname__", None) or getattr(callee, "__name__", type(callee).__name__))
    module = getattr(callee, "__module__", None) or "builtins"
    for library in ("random", "numpy.random"):  # Their functions are methods of a hidden generator.
        if getattr(sys.modules.get(library), short := name.rpartition(".")[2], None) is callee:
            module, name = library, short
    if name.startswith("_"):  # A private class that only holds a module's functions.
        name = name.rpartition(".")[2]
    module = module.partition("._")[0].lstrip("_").replace("numpy", "np", 1)
    return name if module == "builtins" else f"{module}.{name}"
