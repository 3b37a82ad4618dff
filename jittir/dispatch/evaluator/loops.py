"""Turns a `for` into a loop of the kernel."""

from __future__ import annotations

from typing import Any

from jittir.dispatch.evaluator import objects
from jittir.dispatch.evaluator.instructions import NULL

Plan = OpenLoop = Any


def turns_over(run: Any, iterable: Any) -> Any:
    return objects.iterate(run, iterable)


def next_item(frame: Any, turns: Any, end: int) -> Any:
    return next(turns, NULL)


def leave(frame: Any) -> None:
    pass


def give_up(run: Any, error: Exception) -> bool:
    return False


def asks_to_unroll(error: Exception) -> bool:
    return False
