"""How much of LLVM's optimiser a function is worth."""

from __future__ import annotations

from typing import Literal

from jittir.ir.func import PrimFunc
from jittir.options import Options

Pipeline = Literal["none", "locals", "full"]


def pipeline_for(func: PrimFunc, options: Options) -> Pipeline:
    return "full"
