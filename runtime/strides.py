"""How an array lies in memory, reduced to what is worth compiling for.

    x[1:-1, 1:-1]     dense along axis 1              strides (s0, 4)
    x.T               dense along axis 0, then 1      strides (4, 4 * rows)
    x[::2, ::3]       dense along none                strides (s0, s1)
    x[:, ::-1]        dense once axis 1 is flipped back

The other strides are passed at run time, so one variant serves every crop.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TypeAlias

from jittir.calling.arguments import Array
from jittir.cost.tuning import current_tuning
from jittir.ir.buffer import Buffer
from jittir.ir.index import Index, IndexVar, as_index

DenseChain: TypeAlias = tuple[int, ...]
"""The contiguous axes, innermost first: each has as its stride the size in bytes of those before it."""


def dense_chain(array: Array) -> DenseChain:
    # An axis of extent 1 is never stepped along, so its stride says nothing.
    axis_with_stride = {stride: axis for axis, stride in enumerate(array.strides) if array.shape[axis] > 1}
    chain, stride = [], array.itemsize
    while (axis := axis_with_stride.get(stride)) is not None:
        chain.append(axis)
        stride *= array.shape[axis]
    return tuple(chain)


def flipped_axes(array: Array) -> tuple[int, ...]:
    """The axes that run backwards in short steps, and would otherwise continue the dense chain."""
    forwards = flip(array, tuple([axis for axis, stride in enumerate(array.strides) if stride < 0]))
    longest = current_tuning().flipped_step_bytes
    return tuple([axis for axis in dense_chain(forwards) if -longest <= array.strides[axis] < 0])


def flip(array: Array, axes: tuple[int, ...]) -> Array:
    steps = [slice(None, None, -1 if axis in axes else 1) for axis in range(array.ndim)]
    return array[tuple(steps)] if axes else array


def free_strides(array: Array, chain: DenseChain) -> list[int]:
    """The values of the symbols that `with_chain` makes."""
    return [stride for axis, stride in enumerate(array.strides) if axis not in chain]


def with_chain(buffer: Buffer, chain: DenseChain) -> tuple[Buffer, list[IndexVar]]:
    """`buffer` with explicit strides, and the fresh symbols among them."""
    strides: dict[int, Index] = {}
    stride = as_index(buffer.dtype.itemsize)
    for axis in chain:
        strides[axis] = stride
        stride *= buffer.shape[axis]
    axes = range(len(buffer.shape))
    symbols = {axis: IndexVar(f"{buffer.name}_stride{axis}") for axis in axes if axis not in chain}
    strides.update({axis: symbol.index for axis, symbol in symbols.items()})
    return replace(buffer, strides=tuple(strides[axis] for axis in axes)), list(symbols.values())
