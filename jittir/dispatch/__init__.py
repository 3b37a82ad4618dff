"""`jit`: from a call of a numpy function to the kernel that answers it.

dispatcher       takes a call through the steps below
trees, values    take the arguments apart into a key and the leaves: the arrays and numbers
captures         finds what else the function reads; `rebinding` replaces that by stand-ins for a trace
traces           finds a trace that is valid for these sizes; `generality` and `tracing` make a new one
outputs          checks `out=`, and puts the result together
describing       specifies a native entry, with which calls that repeat skip all of this
"""

from jittir.dispatch.function import Jitted, jit

__all__ = ["Jitted", "jit"]
