"""The MLIR front end: straight-line functions of data-movement ops, evaluated on traced arrays.

tokens, types, syntax   find a function in a text, and read it as a list of ops
evaluation              runs that list: `ops` says what each means, `scope` checks it, `views` alias
function                makes a callable of it, or one PrimFunc for every size
"""

from jittir.mlir.function import MlirFunction, from_mlir, read

__all__ = ["MlirFunction", "from_mlir", "read"]
