"""Parsing a Python function from its source, with the constants that surround it."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import FrameType, ModuleType

import numpy as np

from jittir.errors import ParseError
from jittir.ir.func import PrimFunc
from jittir.script.context import UNDEFINED
from jittir.script.expressions import from_python
from jittir.script.module import read_function
from jittir.script.source import Source

_NAMESPACE = re.compile(r"jittir\.tir|tvm\.(.*\.)?tirx?(\..*)?")


def parse_function(function: Callable[..., object], caller: FrameType | None) -> PrimFunc:
    """`caller` is the frame that applied the decorator."""
    if not inspect.isfunction(function):
        raise TypeError(f"T.prim_func decorates a function, got {type(function).__name__}")
    code = function.__code__
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        lines, first_line = [], 0
    # For a function made by `exec`, Python 3.13 offers the text given to `python -c`.
    if not any("def" in line for line in lines):
        message = f"the source of {function.__name__} is not available: pass its text to jittir.parse"
        raise ParseError(message, code.co_filename, code.co_firstlineno)
    names = {**function.__globals__, **_enclosing_locals(function.__qualname__, code.co_filename, caller)}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is still empty.
            names[name] = cell.cell_contents
    source = Source("".join(lines), code.co_filename, max(first_line, 1))
    # The decorator is always jittir's, so only the names inside the function show whose `T` it uses.
    decorators = [part for node in ast.walk(source.tree) for part in getattr(node, "decorator_list", ())]
    outside = {node for decorator in decorators for node in ast.walk(decorator)}
    used = {node.id for node in ast.walk(source.tree) if isinstance(node, ast.Name) and node not in outside}
    aliases = {
        name: value.__name__
        for name in sorted(used)
        if isinstance(value := names.get(name), ModuleType) and _NAMESPACE.fullmatch(value.__name__)
    }
    return read_function(source, None, aliases, partial(_constant, names))


def _enclosing_locals(qualified_name: str, file: str, frame: FrameType | None) -> dict[str, object]:
    """A name that only annotations use is in no closure, so it is taken from the running frames."""
    found: dict[str, object] = {}
    while frame is not None:
        if frame.f_code.co_filename == file and qualified_name.startswith(frame.f_code.co_qualname + "."):
            found = {**frame.f_locals, **found}
        frame = frame.f_back
    return found


def _constant(names: Mapping[str, object], path: str) -> object:
    first, *attributes = path.split(".")
    value = names.get(first, UNDEFINED)
    for attribute in attributes:
        value = getattr(value, attribute, UNDEFINED)
    if value is UNDEFINED:
        return UNDEFINED
    meaning = from_python(_plain(value))
    if meaning is UNDEFINED:
        raise TypeError(f"{path} is a {type(value).__name__}; a kernel sees only numbers, strings and tuples")
    return meaning


def _plain(value: object) -> object:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    return value.item() if isinstance(value, np.generic) else value
