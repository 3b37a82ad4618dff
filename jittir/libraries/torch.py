"""The conversion to a PyTorch tensor, with which many transforms end.

None of PyTorch is compiled. The conversion and a few methods without effects are put off until the kernel has
run, and are then made on its result. Any other use of the tensor is refused, before it has had an effect.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, partialmethod
from typing import Any

from jittir.dispatch.trees import map_leaves
from jittir.libraries.matching import installed
from jittir.trace import Size, Traced
from jittir.trace.forms import traced_form
from jittir.trace.images import Holder
from jittir.trace.refusals import refusal

_Call = tuple[str, tuple[Any, ...], dict[str, Any]]

_METHODS = frozenset(
    "bool byte clone contiguous double float half int long short to type "  # noqa: SIM905
    "flatten permute reshape squeeze transpose unsqueeze add div mul sub".split()
)
_INSTEAD = "apply it to the result of the jitted function"


class LaterTensor(Holder):
    __slots__ = ("_array", "_calls", "_writes")

    def __init__(self, array: Traced, calls: tuple[_Call, ...], writes: int) -> None:
        self._array, self._calls, self._writes = array, calls, writes

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return installed("torch", "Tensor")  # type: ignore[no-any-return]

    def contents(self) -> tuple[Traced, Callable[[Any], Any]]:
        if self._array.base_array.memory.writes != self._writes:
            raise refusal("an array is written after it has become a tensor", "convert it last")
        if any(stride < 0 for stride in self._array.strides):
            raise refusal("a tensor cannot have negative strides", "copy the array")
        return self._array, partial(_tensor, self._calls)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:
            raise refusal(f"Tensor.{name} cannot be traced", _INSTEAD)
        return partial(self._then, name)

    def _then(self, name: str, /, *args: Any, **kwargs: Any) -> LaterTensor:
        return LaterTensor(self._array, (*self._calls, _call(name, args, kwargs)), self._writes)

    def _refuse(self, *_: Any) -> Any:
        raise refusal("this use of a tensor cannot be traced", _INSTEAD)

    __add__, __sub__ = partialmethod(_then, "__add__"), partialmethod(_then, "__sub__")
    __mul__, __truediv__ = partialmethod(_then, "__mul__"), partialmethod(_then, "__truediv__")
    __bool__ = __eq__ = __ne__ = __hash__ = __repr__ = _refuse
    __iadd__ = __isub__ = __imul__ = __itruediv__ = _refuse


def _call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
    def constant(value: Any) -> Any:
        kinds = bool, int, float, str, installed("torch", "dtype"), installed("torch", "device")
        if type(value) not in (*kinds, Size):
            raise refusal(f"{name} of a tensor is traced only with constants", _INSTEAD)
        return int(value) if type(value) is Size else value

    return name, map_leaves(args, constant), map_leaves(kwargs, constant)


def _convert(name: str, data: Any = None, /, *args: Any, **kwargs: Any) -> Any:
    if not issubclass(type(data), Traced) or data.is_scalar:
        return NotImplemented
    return LaterTensor(data, (_call(name, args, kwargs),), data.base_array.memory.writes)


def _tensor(calls: tuple[_Call, ...], array: Any) -> Any:
    (name, args, kwargs), *methods = calls
    tensor = installed("torch", name)(array, *args, **kwargs)
    for name, args, kwargs in methods:
        tensor = getattr(tensor, name)(*args, **kwargs)
    return tensor


for _name in ("from_numpy", "as_tensor", "tensor"):
    traced_form(f"torch:{_name}")(partial(_convert, _name))
