"""The old home of `Kernel`, until its last importers name `jittir.kernel`."""

from jittir.kernel import Kernel

__all__ = ["Kernel"]
