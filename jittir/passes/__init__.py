"""One module for each pass.

Calling a module runs its pass alone: `jittir.passes.partition(func, partition_const_loops=False)`.
"""

import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jittir.ir.func import PrimFunc
from jittir.passes.pipeline import PIPELINE, Pass

_PASSES = {step.transform.__module__: step for step in PIPELINE}


class _PassModule(ModuleType):
    def __call__(self, func: PrimFunc, **options: Any) -> PrimFunc:
        return _PASSES[self.__name__](func, **options)


for _name in _PASSES:
    sys.modules[_name].__class__ = _PassModule

__all__ = sorted(step.name for step in PIPELINE)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Pass: ...
