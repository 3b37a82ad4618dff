"""What the parser knows at one point of a function: the names in scope, and where to report an error."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Final

from jittir.errors import CompileError
from jittir.ir.buffer import Buffer, Storage
from jittir.ir.dtype import DType
from jittir.ir.index import Index, IndexVar
from jittir.limits import MAX_PARSE_WORK
from jittir.script.arrays import Array
from jittir.script.dialects import Reading
from jittir.script.source import Source, dotted_name

UNDEFINED: Final = object()

USER_ERRORS: Final = (TypeError, ValueError, ArithmeticError, CompileError)
"""What the IR's constructors and the parser's helpers raise. The parser adds the place in the text."""


@dataclass(slots=True, eq=False)
class Handle:
    """A parameter that `T.match_buffer` has yet to describe."""

    name: str
    array: Array | None = None

    DESCRIPTION: ClassVar[str] = "a handle, which needs a T.match_buffer"


@dataclass(frozen=True, slots=True)
class Local:
    """A name that is assigned more than once, kept in a buffer of rank 0."""

    array: Array
    annotated: bool


@dataclass(frozen=True, slots=True)
class Thread:
    """`t = T.env_thread(tag)`, which a later `T.launch_thread` turns into a loop variable."""

    tag: str

    DESCRIPTION: ClassVar[str] = "a thread variable outside its T.launch_thread"


@dataclass(frozen=True, slots=True)
class Unbound:
    """`x = T.var("float32")`, which a later `T.let` gives a value."""

    dtype: DType

    DESCRIPTION: ClassVar[str] = "a variable that was declared but has no value"


class Context:
    def __init__(
        self,
        source: Source,
        namespaces: Collection[str],
        enclosing: Callable[[str], object],
        reading: Reading,
    ) -> None:
        self.source = source
        self.reading = reading
        self.namespaces = namespaces
        """The spellings of `T`."""
        self.enclosing = enclosing
        """Gives the meaning of a dotted name from outside the text, or UNDEFINED."""
        self.resolve_undefined: Callable[[str], object] | None = None
        """Set where undefined names are allowed, as in `T.assume`. It is asked before `enclosing`."""
        self.symbols: dict[IndexVar, ast.AST] = {}
        """Declared integers, which get their values from the shapes that they appear in."""
        self.domains: dict[IndexVar, tuple[Index, Index]] = {}
        self.owners: dict[Storage, Buffer] = {}
        self.constant_storage: set[Storage] = set()
        self._scopes: list[dict[str, object]] = [{}]
        self._work = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append({})
        try:
            yield
        finally:
            self._scopes.pop()

    @contextmanager
    def resolving_undefined(self, resolve: Callable[[str], object]) -> Iterator[None]:
        previous, self.resolve_undefined = self.resolve_undefined, resolve
        try:
            yield
        finally:
            self.resolve_undefined = previous

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Report the errors of helpers at `node`."""
        try:
            yield
        except USER_ERRORS as error:
            raise self.source.error(node, str(error)) from None

    def bind(self, name: str, meaning: object) -> None:
        self._scopes[-1][name] = meaning

    def lookup(self, name: str) -> object:
        """What the text itself has bound to `name`, or UNDEFINED."""
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
        return UNDEFINED

    def is_local(self, name: str) -> bool:
        """Whether the function binds `name`. The outermost scope is the text around the function."""
        return any(name in scope for scope in self._scopes[1:])

    def spend(self, work: int) -> None:
        """Charge the parser's budget, since a short text can expand to a huge expression."""
        self._work += work
        if self._work > MAX_PARSE_WORK:
            raise TypeError("the expressions in this text expand too far")

    def member(self, node: ast.AST | None) -> str | None:
        """For `T.axis.spatial`, "axis.spatial"."""
        name = dotted_name(node)
        for namespace in self.namespaces:
            if name.startswith(namespace + "."):
                return name[len(namespace) + 1 :]
        return None

    def callee(self, node: ast.AST | None) -> str | None:
        return self.member(node.func) if isinstance(node, ast.Call) else None


def arguments(call: ast.Call, required: str, optional: str = "") -> dict[str, ast.expr]:
    """Match a call to parameters, named in two space-separated lists. A literal None is left out."""
    callee, names = dotted_name(call.func), [*required.split(), *optional.split()]
    if len(call.args) > len(names):
        raise TypeError(f"{callee} takes at most {len(names)} arguments, got {len(call.args)}")
    given = dict(zip(names, call.args, strict=False))
    for keyword in call.keywords:
        if keyword.arg is None or keyword.arg not in names or keyword.arg in given:
            raise TypeError(f"{callee} got an unexpected argument {keyword.arg or '**'!r}")
        given[keyword.arg] = keyword.value
    given = {name: n for name, n in given.items() if not (isinstance(n, ast.Constant) and n.value is None)}
    for name in required.split():
        if name not in given:
            raise TypeError(f"{callee} needs the argument {name!r}")
    return given


def target_names(target: ast.expr) -> list[str]:
    names = []
    for item in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
        if not isinstance(item, ast.Name):
            raise TypeError("expected a name to bind")
        names.append(item.id)
    return names


def target_name(target: ast.expr | None) -> str:
    if not isinstance(target, ast.Name):
        raise TypeError("expected one name to bind")
    return target.id
