"""`jit`: from a call of a numpy function to the kernel that answers it.

trees, values    take the arguments apart into a key and leaves
captures         finds what else the function reads (with `bytecode`); `rebinding` swaps it for a trace
traces           picks or makes the specialization for these sizes
    generality       makes one, by as many runs of `tracing` as it takes
outputs          checks `out=`, and puts the result together
native           lets calls that repeat skip all of this, which `dispatcher` ties together
"""

from jittir.dispatch.function import Jitted, jit

__all__ = ["Jitted", "jit"]
