"""What an INPUT names: text with a function in it, or an object in a Python module."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from jittir.cli.modules import blaming_user_code, import_object
from jittir.cli.specs import trace
from jittir.cli.text import read_function
from jittir.ir.func import PrimFunc
from jittir.kernel import Kernel
from jittir.options import Options
from jittir.script import parse

_IN_MODULE = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<name>[^\W\d][\w.]*)")


@dataclass(frozen=True, slots=True)
class LoadedProgram:
    source: PrimFunc | Callable[..., Any]
    options: Options
    """Those that it was defined with. Flags override them."""
    file: str | None

    def load(self, specs: Sequence[str], flags: Mapping[str, object]) -> tuple[PrimFunc, Options]:
        options = self.options.updated(**flags)
        if not isinstance(self.source, PrimFunc):
            with blaming_user_code():
                return trace(self.source, specs), options
        if specs:
            raise ValueError(f"unexpected {specs[0]!r}: only a Python function, as file.py:name, takes specs")
        return self.source, options

    def jitted(self, flags: Mapping[str, object]) -> Callable[..., Any]:
        from jittir.dispatch import Jitted
        from jittir.dispatch.dispatcher import Settings

        assert callable(self.source)
        return partial(_call, Jitted(self.source, Settings(self.options.updated(**flags), None, True)))


def open_program(source: str, function: str | None) -> LoadedProgram:
    """`function` picks one of the functions in a text."""
    reference = None if os.path.exists(source) else _IN_MODULE.fullmatch(source)
    if not reference:
        return LoadedProgram(read_function(source, function), Options(), None if source == "-" else source)
    found, file = import_object(reference["module"], reference["name"])
    return LoadedProgram(*_defined_by(found, source, function), file)


def _defined_by(
    found: object, source: str, function: str | None
) -> tuple[PrimFunc | Callable[..., Any], Options]:
    if isinstance(found, Kernel):
        return found._func, found._chosen
    if isinstance(found, str):
        return parse(found, source, function), Options()
    if isinstance(found, PrimFunc):
        return found, Options()
    if not callable(found):
        raise TypeError(f"expected a function, a PrimFunc, a kernel or text, got {type(found).__name__}")
    from jittir.dispatch import Jitted

    if isinstance(found, Jitted):
        return found.__wrapped__, found._dispatcher.settings.options
    return found, Options()


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    with blaming_user_code():
        return function(*args, **kwargs)
