"""`jit`: from a call of a numpy function to the kernels that answer it.

dispatcher       takes a call through the steps below
trees, values    take the arguments apart into a key and the leaves: the arrays and numbers
traces           finds a `specialization` that holds for the call, by guards that `formulas` compiles
generality       makes a new one, as general as the `history` of the calls suggests
recording        is one attempt at that: the `evaluator` runs the function on the stand-ins for its `leaves`
sections         turns what it records into the parts of a specialization
steps, operands  make the host steps between kernels, each once in a call; `sharing` says which are unsafe
outputs          checks `out=`, and puts the result together
fallback         runs a call as plain Python; `causes` says why, and `storms` whether compiling pays
describing       specifies a native entry, with which calls that repeat skip all of this
"""

from jittir.dispatch.function import Jitted, jit

__all__ = ["Jitted", "jit"]
