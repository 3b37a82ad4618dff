"""The MLIR front end: straight-line functions of data-movement ops, evaluated on traced arrays.

tokens, types, formats, syntax   find a function in a text, and parse it into a list of ops
ops, arithmetic, views           say what each op computes
scope                            holds the values, and checks the operands of each op
function                         runs the list, to make a callable or one PrimFunc for every size
"""

from jittir.mlir.function import MlirFunction, from_mlir, read

__all__ = ["MlirFunction", "from_mlir", "read"]
