"""Reports an unexpected exception in the compiler as a bug, with the IR that caused it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from jittir.errors import InternalError, JittirError
from jittir.ir.func import PrimFunc


@contextmanager
def reporting_bugs(step: str, func: PrimFunc) -> Iterator[None]:
    """Turn whatever `step` was not meant to raise into an InternalError that carries `func`."""
    try:
        yield
    except InternalError as error:
        if error.ir:
            raise
        raise InternalError(error.message, func.script()) from error
    except (JittirError, MemoryError):
        raise
    except Exception as error:
        raise InternalError(f"{step} failed: {error!r}", func.script()) from error
