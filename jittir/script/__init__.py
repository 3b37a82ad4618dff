"""The TVMScript parser. It reads the syntax tree, and runs nothing from the text."""

from jittir.script.module import parse

__all__ = ["parse"]
