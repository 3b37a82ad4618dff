"""Traces a numpy function on arguments that are only described: 'u8[h,w,3]', 'f32', or a literal."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.cli.values import leaves, literal, named
from jittir.ir.func import PrimFunc
from jittir.ir.index import IndexVar
from jittir.limits import MAX_RANK

if TYPE_CHECKING:
    from jittir.trace import Graph, Size, Trace

_SPEC = re.compile(r"\s*(?P<dtype>[A-Za-z]\w*)\s*(\[(?P<shape>[^\[\]]*)\])?\s*")
_EXTENT = re.compile(r"(?P<fixed>[0-9]{1,18})|(?P<name>[^\W\d]\w*)(\s*=\s*(?P<example>[0-9]{1,18}))?")
_SHORT_DTYPE = re.compile(r"([iuf])(8|16|32|64)")

_EXAMPLE_SIZE = 2**8 * 3 * 5 * 7
"""The value that a named size has while tracing. It is large, and every usual tile size divides it."""
_EXAMPLE_FACTORS = (1, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47)
"""Each new name's example is scaled by the next of these, so that no two look related to the tracer."""


def is_spec(word: str) -> bool:
    """Whether a word describes an argument, rather than naming an input."""
    return not (os.path.isfile(word) or word == "-" or re.fullmatch(r"[^\[('\"=]*(\.[a-z]+|:\w[\w.]*)", word))


def typical_sizes(specs: Sequence[str]) -> dict[str, str]:
    """The values that specs such as 'u8[h=480,w]' give their sizes."""
    plain, by_name = named(specs)
    shapes = [
        parts["shape"] or "" for spec in (*plain, *by_name.values()) if (parts := _SPEC.fullmatch(spec))
    ]
    extents = [parts for shape in shapes for parts in _EXTENT.finditer(shape)]
    return {parts["name"]: parts["example"] for parts in extents if parts["example"]}


def trace(function: Callable[..., Any], specs: Sequence[str]) -> PrimFunc:
    """The parameters are the arrays and scalars in order, then the results."""
    from jittir.trace import Graph

    graph = Graph()
    stand_ins = _StandIns(graph)
    plain, by_name = named(specs)
    args = list(map(stand_ins.make, _positional_names(function, plain, by_name), plain))
    kwargs = {name: stand_ins.make(name, spec) for name, spec in by_name.items()}
    with graph.tracing(), stand_ins.explaining():
        outputs = list(leaves(function(*args, **kwargs)))
    if not outputs or any(isinstance(output, str | bytes) for output in outputs):
        raise ValueError("the function must return arrays or numbers")
    name = getattr(function, "__name__", "")
    traced = graph.finish(name if name.isidentifier() else "function", outputs)
    stand_ins.check_generality(traced)
    return traced.func


class _StandIns:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._symbols: dict[str, Size] = {}
        self._examples: dict[IndexVar, int] = {}
        self._guessed: list[IndexVar] = []

    def make(self, name: str, spec: str) -> Any:
        try:
            return literal(spec)
        except ValueError:
            parts = _SPEC.fullmatch(spec)
        if not parts:
            raise ValueError(f"cannot read the spec {spec!r}; write one like 'u8[h,w,3]', 'f32' or 2.5")
        dtype = _dtype(parts["dtype"], spec)
        if parts["shape"] is None:
            return self._graph.scalar(name, dtype.type(1))
        extents = parts["shape"].strip().removesuffix(",").split(",") if parts["shape"].strip() else []
        if len(extents) > MAX_RANK:
            raise ValueError(f"a spec may have at most {MAX_RANK} axes, got {len(extents)}")
        return self._graph.array(name, [self._extent(text.strip(), spec) for text in extents], dtype)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Add a note to numpy's shape errors, which show example sizes that the user never chose."""
        try:
            yield
        except ValueError as error:
            if self._guessed:
                sizes = ", ".join(f"{var.name} = {self._examples[var]}" for var in self._guessed)
                error.add_note(f"traced with {sizes}; give equal sizes one name, or values as in [n=480]")
            raise

    def check_generality(self, traced: Trace) -> None:
        """Refuse a trace that is good only near sizes which the user never chose."""
        for var in self._guessed:
            if not traced.holds({**self._examples, var: self._examples[var] * 101}):
                raise ValueError(
                    f"what the function does depends on the size {var.name}; put a number in its place, "
                    f"or give a typical value, as in [{var.name}=480]"
                )

    def _extent(self, text: str, spec: str) -> Size | int:
        if not (parts := _EXTENT.fullmatch(text)):
            raise ValueError(f"in the spec {spec!r}, {text!r} is neither a size nor a name for one")
        if parts["fixed"]:
            return int(parts["fixed"])
        if (name := parts["name"]) not in self._symbols:
            factor = _EXAMPLE_FACTORS[len(self._symbols) % len(_EXAMPLE_FACTORS)]
            example = int(parts["example"] or _EXAMPLE_SIZE * factor)
            symbol = self._symbols[name] = self._graph.symbol(name, example)
            self._examples[symbol.var] = example
            self._guessed += [] if parts["example"] else [symbol.var]
        return self._symbols[name]


def _positional_names(
    function: Callable[..., Any], plain: Sequence[str], by_name: dict[str, str]
) -> list[str]:
    """A name for each of the `plain` specs. Raises TypeError unless the specs fit the function."""
    names = []
    with suppress(ValueError):  # A built-in function may have no signature.
        try:
            signature = inspect.signature(function)
            signature.bind(*plain, **by_name)
        except TypeError as error:
            raise TypeError(f"{error}; give one spec for each argument, such as 'u8[h,w,3]'") from None
        names = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [names[k] if k < len(names) else f"arg{k}" for k in range(len(plain))]


def _dtype(word: str, spec: str) -> np.dtype[Any]:
    """The number counts bits, so numpy's own codes, where u8 is 8 bytes, are not taken."""
    if short := _SHORT_DTYPE.fullmatch(word):
        word = {"i": "int", "u": "uint", "f": "float"}[short[1]] + short[2]
    if not re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)", word):
        raise ValueError(
            f"unknown dtype in the spec {spec!r}; the dtypes are bool, i8 to i64, u8 to u64, f16 to f64, "
            "complex64 and complex128, and a string needs quotes of its own"
        )
    return np.dtype(word)
