"""The TVMScript printer. What it prints in the default dialect parses back to the same IR."""

from jittir.ir.printer.function import print_function

__all__ = ["print_function"]
