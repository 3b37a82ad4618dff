"""`jit`, and the functions that it makes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any, NamedTuple, overload

from jittir.dispatch.dispatcher import Dispatcher, Settings
from jittir.dispatch.outputs import prepare
from jittir.dispatch.values import Wrapper
from jittir.ir.func import PrimFunc
from jittir.kernel import Kernel
from jittir.options import Options


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    dynamic: bool | None = None,
    copy: bool | None = True,
    strict: bool = False,
    **options: Any,
) -> Jitted: ...
@overload
def jit(
    *, dynamic: bool | None = None, copy: bool | None = True, strict: bool = False, **options: Any
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    dynamic: bool | None = None,
    copy: bool | None = True,
    strict: bool = False,
    **options: Any,
) -> Jitted | Callable[[Callable[..., Any]], Jitted]:
    """Compile a function written with numpy into one pass over memory. It gains an `out=` argument.

    Sizes are constants until they change; `dynamic=True` or `False` makes them always or never symbolic.
    With `copy=None`, a result that only slices, transposes or reshapes an input is a view where the strides
    allow. What cannot be compiled runs as plain Python, with a `FallbackWarning`; with `strict=True`, a call
    is one kernel or a `TraceError`. The other options are those of `jittir.compile`.
    """
    settings = settings_of(dynamic, copy, strict, **options)
    return partial(Jitted, settings=settings) if function is None else Jitted(function, settings)


def settings_of(dynamic: bool | None, copy: bool | None, strict: bool = False, **options: Any) -> Settings:
    if dynamic is not None and not isinstance(dynamic, bool):
        raise TypeError(f"option dynamic must be True, False or None, got {dynamic!r}")
    if copy is not None and copy is not True:
        raise ValueError(f"option copy must be True, or None for a view where possible, got {copy!r}")
    if not isinstance(strict, bool):
        raise TypeError(f"option strict must be True or False, got {strict!r}")
    return Settings(Options().updated(**options), dynamic, copy, strict)


class Lowering(NamedTuple):
    """A call in the compiler's terms: `Kernel(func, options)(*arguments)` does its work."""

    func: PrimFunc
    options: Options
    arguments: list[Any]
    """The inputs, captured arrays included, then an array for each output."""


class Jitted(Wrapper):
    """A numpy function that is compiled when called. Any number of threads may call it at once."""

    # `__call__` is a slot, so that native code can take it over and no Python frame is left in a call.
    __slots__ = ("__call__", "__dict__", "__weakref__", "_dispatcher")
    __call__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        if isinstance(function, Jitted):
            function = function.__wrapped__
        if not callable(function):
            raise TypeError(f"jit expected a function, got {type(function).__name__}; options go by keyword")
        update_wrapper(self, function, updated=("__dict__",) if type(function) is FunctionType else ())
        self._dispatcher = Dispatcher(function, settings, self)
        self.__call__ = self._dispatcher.call

    @property
    def compilations(self) -> int:
        """How many kernels this function has built or loaded."""
        return self._dispatcher.compilations

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """The kernel for these arguments. It takes the inputs, then captured arrays, then the outputs."""
        dispatcher = self._dispatcher
        launch = dispatcher.whole(args, dispatcher.without_out(kwargs)[0])[1].trace.launch
        assert launch is not None
        return dispatcher.kernel(launch)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How a call with these arguments runs, and why. It has none of the call's effects."""
        from jittir.dispatch.explaining import explain

        return explain(self._dispatcher, args, self._dispatcher.without_out(kwargs)[0])

    def bench(
        self,
        /,
        *args: Any,
        seconds: float | None = None,
        rounds: int | None = None,
        quiet: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Time this call with each pass on and off, as `Kernel.bench` does. Other keywords go to the call."""
        from jittir.harness import bench_kernel

        return bench_kernel(*self._lowering(*args, **kwargs), seconds=seconds, rounds=rounds, quiet=quiet)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        kind = type(self.__wrapped__)
        is_method = instance is not None and hasattr(kind, "__get__") and kind is not staticmethod
        return _Method(self, instance) if is_method else self

    def __reduce__(self) -> tuple[object, ...]:
        from jittir.dispatch.pickling import reduce_jitted

        return reduce_jitted(self)

    def __dask_tokenize__(self) -> object:
        """A pickle carries the traces, and so would give a token that changes with every new shape."""
        from jittir.dispatch.pickling import dask_token

        return dask_token(self)

    def __copy__(self) -> Jitted:
        return self

    def __deepcopy__(self, memo: object) -> Jitted:
        return self

    def __repr__(self) -> str:
        return f"<jittir.jit {getattr(self, '__qualname__', self._dispatcher.name)}>"

    def _lowering(self, /, *args: Any, **kwargs: Any) -> Lowering:
        """For tools that compile or time a call themselves."""
        dispatcher = self._dispatcher
        rest, out = dispatcher.without_out(kwargs)
        run = dispatcher.whole(args, rest)[1]
        assert run.trace.launch is not None
        return Lowering(run.trace.launch.func, dispatcher.settings.options, prepare(run, out).arguments)


class _Method(Wrapper):
    """A jitted function bound to an instance."""

    def __init__(self, function: Jitted, instance: object) -> None:
        self.__wrapped__ = MethodType(function, instance)
        self.__doc__ = function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def kernel(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.kernel(self.__wrapped__.__self__, *args, **kwargs)

    def bench(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.bench(self.__wrapped__.__self__, *args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__.explain(self.__wrapped__.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("__wrapped__", "__deepcopy__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Method) and self.__wrapped__ == other.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (self.__self__, self.__name__)
