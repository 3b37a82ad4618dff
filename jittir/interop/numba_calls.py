"""Kernels inside `numba.njit`: how numba types them. This is imported only when numba meets a kernel.

What types can tell (dtype, rank, writability, the number of arguments) is checked here, by the kernel's
own `Signature`. `numba_lowering` emits the checks that have to wait for the call.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numba.core import errors, types, typing
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numba.np.numpy_support import as_dtype, from_dtype

from jittir.driver.family import Family
from jittir.errors import JittirError
from jittir.interop.numba_bridge import ArgumentSlot, Bridge, resident_family
from jittir.interop.numba_lowering import CallEmitter
from jittir.ir.buffer import Buffer
from jittir.runtime.cache.key import digest


class KernelType(types.Callable, types.Dummy):  # type: ignore[misc]
    """The type of one kernel. It holds the whole program, so the value holds nothing."""

    def __init__(self, name: str, pickled: bytes) -> None:
        self.pickled = pickled
        super().__init__(f"jittir.Kernel({name}, {digest(pickled).hex()[:32]})")

    def get_call_type(self, context: Any, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
        keywords = dict(kws)
        given = [types.unliteral(each) for each in (*args, *keywords.values())]
        try:
            positions, outputs = _check(resident_family(self.pickled), given, list(keywords))
        except (TypeError, ValueError, JittirError) as error:
            raise errors.TypingError(str(error)) from None
        result = types.none if not outputs else outputs[0] if len(outputs) == 1 else types.Tuple(outputs)
        parameters = [inspect.Parameter(f"_{k}", inspect.Parameter.POSITIONAL_ONLY) for k in range(len(args))]
        parameters += [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in keywords]
        receiver = _Site(self, positions)
        return typing.signature(result, *given, recvr=receiver).replace(pysig=inspect.Signature(parameters))

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_impl_key(self, sig: Any) -> object:
        return _Site


class _Site(types.Dummy):  # type: ignore[misc]
    """A kernel, and the parameter that each argument of one call of it goes to."""

    def __init__(self, kernel: KernelType, positions: tuple[int, ...]) -> None:
        self.kernel = kernel
        self.positions = positions
        super().__init__(f"{kernel.name}{positions}")


def _check(family: Family, given: list[Any], keywords: list[str]) -> tuple[tuple[int, ...], list[Any]]:
    """The position of each argument, and the types of the outputs that were left out."""
    signature, params = family.signature, family.func.params
    family.entry()  # Refuses a kernel for another machine.
    positional = len(given) - len(keywords)
    order = signature.in_order(range(positional), {name: positional + k for k, name in enumerate(keywords)})
    positions = tuple([list(order).index(k) for k in range(len(given))])
    samples: list[Any] = [None] * len(params)
    for position, argument in zip(positions, given, strict=True):
        param = params[position]
        if not isinstance(argument, types.Array if isinstance(param, Buffer) else _SCALARS):
            expected = "an array" if isinstance(param, Buffer) else "a number"
            raise TypeError(f"argument {param.name}: expected {expected}, got {argument}")
        samples[position] = signature.convert(position, _sample(argument))
    outputs = [
        types.Array(from_dtype(signature.output_dtype(buffer, samples)), len(buffer.shape), "C")
        for k, buffer in signature.buffers.items()
        if k not in positions
    ]
    return positions, outputs


_SCALARS = (types.Boolean, types.Integer, types.Float)


def _sample(argument: Any) -> Any:
    """A value that numba would give this type."""
    if not isinstance(argument, types.Array):
        return as_dtype(argument).type(0)
    array = np.empty((0,) * argument.ndim, as_dtype(argument.dtype))
    array.flags.writeable = argument.mutable
    return array


def _slot(argument: Any) -> ArgumentSlot:
    if isinstance(argument, types.Array):
        return ArgumentSlot(as_dtype(argument.dtype), argument.ndim)
    return ArgumentSlot(as_dtype(argument), None)


def _lower_call(context: Any, builder: Any, signature: Any, arguments: list[Any]) -> Any:
    site, *given = signature.args
    family, result = resident_family(site.kernel.pickled), signature.return_type
    left_out = [k for k in range(len(family.func.params)) if k not in site.positions]
    outputs = [] if not left_out else [result] if len(left_out) == 1 else list(result)
    by_position = dict(zip([*site.positions, *left_out], [*given, *outputs], strict=True))
    argument_types = [by_position[k] for k in sorted(by_position)]
    bridge = Bridge(site.kernel.pickled, tuple(map(_slot, argument_types)), tuple(left_out))
    emitter = CallEmitter(context, builder, family, bridge, argument_types)
    made = emitter.emit(dict(zip(site.positions, arguments[1:], strict=True)))
    if len(made) > 1:
        return context.make_tuple(builder, result, made)
    return made[0] if made else context.get_dummy_value()


def _unbox(kernel_type: KernelType, kernel: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.context.get_dummy_value())


register_model(KernelType)(models.OpaqueModel)
register_model(_Site)(models.OpaqueModel)
unbox(KernelType)(_unbox)
lower_builtin(_Site, _Site, types.VarArg(types.Any))(_lower_call)
