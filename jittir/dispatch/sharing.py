"""Tells which operands and results of a host step may be shared, so that a copy cannot stand for them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np

from jittir.dispatch.evaluator.kinds import module_of, package_of
from jittir.dispatch.steps import is_draw
from jittir.dispatch.trees import has_part, is_mapping, is_sequence
from jittir.dispatch.values import is_array
from jittir.trace.images import is_image


def is_mutable(value: Any) -> bool:
    return type(value) in (list, dict, set, bytearray, deque)


def may_hand_back(callee: Callable[..., Any], operands: Sequence[Any]) -> bool:
    """A step gets copies and read-only views, which must not reach the function in place of the originals.

    That has to be known beforehand, since a step with an effect cannot be made again.
    """
    is_python_draw = isinstance(getattr(callee, "__self__", None), Random)
    if is_draw(callee):
        items = tuple([item for each in operands if is_sequence(type(each)) for item in each])
        is_kept = is_mutable if is_python_draw else lambda part: is_mapping(type(part))
        if has_part(items, is_kept):
            return True
    is_holder = isinstance(callee, type) or package_of(module_of(callee)) == "torch"
    return (is_python_draw or is_holder) and has_part(operands, lambda part: isinstance(part, np.ndarray))


def is_foreign(part: Any, is_pure: bool) -> bool:
    """Whether a copy or a plain array could not stand for this part of a step's result."""
    kind = type(part)
    if issubclass(kind, dict):
        return not is_pure  # Whoever gave it may keep it, and must then see what is written to it.
    is_numpy = kind is np.ndarray or issubclass(kind, np.generic)
    return not is_numpy and (is_array(part) or is_image(part))
