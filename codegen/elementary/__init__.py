"""The elementary functions of float32 and float64, as inline code for any number of lanes.

LLVM would call libm once for each lane. These use no fused multiply-add and no table, so a scalar and a
vector of any width give the same bits on every target. Only extreme arguments, such as an angle of many
millions, are passed on to libm.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from jittir.codegen.elementary import exponentials, logarithms, powers, trigonometry
from jittir.codegen.elementary.rare import libm
from jittir.codegen.ssa import Value

FUNCTIONS: Mapping[str, Callable[..., Value]] = {
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "sigmoid": exponentials.sigmoid,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "asinh": logarithms.asinh,
    "acosh": logarithms.acosh,
    "atanh": logarithms.atanh,
    "pow": powers.power,
    "exp10": powers.exp10,
    "hypot": powers.hypot,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "asin": trigonometry.asin,
    "acos": trigonometry.acos,
    "atan": trigonometry.atan,
    "atan2": trigonometry.atan2,
    "erf": partial(libm, "erf"),
}
"""By the name of the operation in the IR."""
