"""The MLIR front end: straight-line functions of data-movement ops, evaluated on traced arrays.

tokens, types, formats, syntax   find a function in a text, and parse it into a list of ops
evaluation, scope                run that list, and check the operands of each op
ops, arithmetic, views           say what each op computes
function                         makes a callable of it, or one PrimFunc for every size
"""

from jittir.mlir.function import MlirFunction, from_mlir, read

__all__ = ["MlirFunction", "from_mlir", "read"]
