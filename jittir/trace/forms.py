"""The table of traced forms: what a trace calls in place of a callable that has no dispatch hook.

numpy hands `np.pad(x, 1)` to the stand-in `x`, but nothing tells a stand-in about `np.zeros(x.shape)`,
`len(x)` or `cv2.resize(x, size)`. The evaluator of the user's code looks every callee up here, so a form
applies in any module and under any alias, and nothing is patched that another thread could see.

A form takes the callable's arguments, which may hold no stand-in at all. It returns `NotImplemented` to leave
the call as it is, and raises a refusal for a call that it cannot match, which then becomes a host step.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

Form: TypeAlias = Callable[..., Any]
_F = TypeVar("_F", bound=Form)

_PROVIDERS = (
    ("numpy", "jittir.trace.functions"),
    ("scipy.ndimage", "jittir.libraries.ndimage"),
    ("cv2", "jittir.libraries.opencv"),
    ("PIL.Image", "jittir.libraries.pillow"),
    ("torch", "jittir.libraries.torch"),
    ("numpy", "jittir.trace.canvases"),
    ("numpy", "jittir.trace.sequences"),
    ("numpy", "jittir.trace.strided"),
)
"""A library, and a module that registers forms for it. The module is imported once the library has been."""

_forms: dict[int, tuple[object, Form]] = {}
"""By the id of the callable, which need not be hashable, and which the entry keeps alive."""
_named: dict[str, Form] = {}
"""The forms whose library has not been imported yet."""


def traced_form(*targets: object) -> Callable[[_F], _F]:
    """Registers a form for callables, or for names such as "PIL.Image:Image.resize" in optional libraries."""

    def register(form: _F) -> _F:
        for target in targets:
            if isinstance(target, str):
                _named[target] = form
            else:
                _forms[id(target)] = target, form
        return form

    return register


def load_forms() -> None:
    """Brings the table up to date with the libraries that are imported by now."""
    for library, provider in _PROVIDERS:
        if library in sys.modules:
            import_module(provider)
    for name, form in list(_named.items()):
        module, _, path = name.partition(":")
        target: object = sys.modules.get(module)
        for attribute in path.split("."):
            target = getattr(target, attribute, None)
        if target is not None:
            _forms[id(target)] = target, form
            _named.pop(name, None)


def form_of(callee: object) -> Form | None:
    entry = _forms.get(id(callee))
    return entry[1] if entry else None
