"""Where the search for captured values stops: installed code is trusted not to change its globals."""

from __future__ import annotations

import os
import sys
from types import ModuleType


def package_of(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


class Libraries:
    """Everything installed, except the package of the module that the jitted function comes from."""

    def __init__(self, home: object) -> None:
        self._home = package_of(home)

    def __contains__(self, module: object) -> bool:
        package = package_of(module)
        if package in ("numpy", "jittir"):
            return True
        file = getattr(sys.modules.get(package), "__file__", None)
        if package in sys.stdlib_module_names and (not file or file.startswith(os.path.dirname(os.__file__))):
            return True
        return package != self._home and any(
            part in (file or "") for part in ("site-packages", "dist-packages")
        )

    def hide(self, value: object) -> bool:
        """Whether `value` is a library's module or class, or an object whose insides no trace depends on."""
        if isinstance(value, ModuleType):
            return value.__name__ in self
        if isinstance(value, type):
            return value.__module__ in self
        return package_of(type(value).__module__) in ("numpy", "jittir", "logging")
