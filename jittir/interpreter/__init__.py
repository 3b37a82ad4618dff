"""The reference semantics: runs IR of any stage, one element at a time."""

from jittir.interpreter.statements import interpret

__all__ = ["interpret"]
