"""The methods of lists, dicts, sets and tuples.

Most of them move items without looking at them, so the items may be anything. The commonest ones also work on
a shadow that is not filled: `table[name]` guards one entry, and `log.append(x)` guards none.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jittir.dispatch.evaluator import attributes, calls, kinds, objects, passing
from jittir.dispatch.evaluator.reads import ABSENT, constant_key
from jittir.trace import Size
from jittir.trace.refusals import refusal

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_WITH_KEY = frozenset(
    "__getitem__ __setitem__ __delitem__ __contains__ get pop setdefault move_to_end insert rotate "  # noqa: SIM905
    "add discard".split()
)
"""These look only at their first argument, which is a key or a position."""
_MOVING = frozenset(
    "append appendleft popleft popitem clear copy reverse keys values items __iter__ __len__ "  # noqa: SIM905
    "__reversed__".split()
)
_READING = frozenset(
    "__getitem__ __contains__ __iter__ __len__ __reversed__ get keys values items copy index count".split()  # noqa: SIM905
)


def length(run: Evaluation, container: Any) -> int:
    run.use(container)
    return run.heap.length(container)


def as_key(run: Evaluation, key: Any) -> Any:
    """A subscript with real numbers in it. An object in it must be one that hashes by its identity."""
    key = passing.concrete(run, key)
    for part in key if type(key) is tuple else [key]:
        if constant_key(part) is None and type(part) is not slice:
            if kinds.is_user_object(part) and objects.special(run, part, "__eq__") and not run.is_real:
                raise refusal(
                    f"a {type(part).__name__} as a key cannot be guarded", "use a string or a tuple"
                )
            run.heap.pin(part)
    return key


def call_method(run: Evaluation, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    owner, name = method.__self__, method.__name__
    if name == "append" and run.loops and run.loops[-1].appends(owner, *args):
        return None
    run.use(owner)
    if name not in _READING:
        run.heap.touch(owner)
    if name in _WITH_KEY and args:
        if name == "__setitem__" and type(args[0]) is slice:
            args = [args[0], list(objects.iterate(run, args[1]))]
        args = [as_key(run, args[0]), *args[1:]]
    if not kwargs and (result := _without_filling(run, owner, name, args)) is not NotImplemented:
        return result
    run.heap.fill(owner)
    if name in _WITH_KEY or name in _MOVING:
        return run.vouched(method, *args, **kwargs)
    if name in ("update", "__init__") and isinstance(owner, dict) and type(owner) is not defaultdict:
        for key, value in new_dict(run, *args, **kwargs).items():
            run.heap.set_item(owner, key, value)
        return None
    if name in ("extend", "extendleft") and len(args) == 1:
        return method(list(objects.iterate(run, args[0])))
    return calls.call_pure(run, method, args, kwargs, may_step=False, also=owner)


def _without_filling(run: Evaluation, owner: Any, name: str, args: Sequence[Any]) -> Any:
    heap, shadow = run.heap, run.heap.unfilled(owner)
    if isinstance(owner, dict) and name in ("__getitem__", "__contains__", "get", "setdefault") and args:
        value = run.vouched(heap.item, owner, args[0]) if shadow is None else heap.item(owner, args[0])
        if name == "__contains__" or value is not ABSENT:
            return value is not ABSENT if name == "__contains__" else value
        if name == "__getitem__":
            return _missing(run, owner, args[0])
        default = args[1] if len(args) > 1 else None
        if name == "setdefault":
            heap.set_item(owner, args[0], default)
        return default
    if shadow and isinstance(owner, dict) and name == "__setitem__":
        return heap.set_item(owner, *args)
    if shadow and type(owner) is list and name == "append":
        return shadow.appended.append(*args)
    if shadow and type(owner) is list and name == "__getitem__" and type(args[0]) is int:
        return heap.element(shadow, run.vouched(range(heap.length(owner)).__getitem__, args[0]))
    return NotImplemented


def _missing(run: Evaluation, mapping: Any, key: Any) -> Any:
    if method := objects.special(run, mapping, "__missing__"):
        return run.call(method, mapping, key)
    if not isinstance(mapping, defaultdict) or mapping.default_factory is None:
        raise run.vouch(KeyError(key))
    value = run.call(mapping.default_factory)
    run.heap.set_item(mapping, key, value)
    return value


def new_dict(run: Evaluation, source: Any = (), /, **more: Any) -> dict[Any, Any]:
    if (
        kinds.is_container(source)
        and isinstance(source, dict)
        and not objects.special(run, source, "__iter__")
    ):
        run.use(source)
        return dict(run.heap.fill(source)) | more
    if type(source) not in (list, tuple) and (keys := attributes.find(run, source, "keys")) is not ABSENT:
        source = [
            (k, objects.subscript(run, "getitem", source, k)) for k in objects.iterate(run, run.call(keys))
        ]
    pairs = [tuple(objects.iterate(run, pair)) for pair in objects.iterate(run, source)]
    return {as_key(run, key): value for key, value in pairs} | more


def count_elements(run: Evaluation, counts: Any, items: Any) -> None:
    """The helper of `Counter.update`."""
    for item in objects.iterate(run, items):
        count = run.call(attributes.get(run, counts, "get"), item, 0)
        objects.subscript(run, "setitem", counts, item, objects.binary(run, "+", count, 1))


def combine(run: Evaluation, symbol: str, function: Callable[..., Any], left: Any, right: Any) -> Any:
    """Concatenation, repetition and the union of dicts. NotImplemented for any other operation."""
    is_sequence = [issubclass(type(each), tuple) or type(each) is list for each in (left, right)]
    if symbol == "+=" and type(left) is list and not hasattr(right.__class__, "__radd__"):
        call_method(run, left.extend, (right,), {})
        return left
    is_repeated = symbol in ("*", "*=") and any(is_sequence) and {type(left), type(right)} & {int, Size}
    is_union = symbol in ("|", "|=") and issubclass(type(left), dict) and issubclass(type(right), dict)
    if not (is_repeated or is_union or (symbol in ("+", "+=") and all(is_sequence))):
        return NotImplemented
    run.use(left)
    run.use(right)
    return run.traced(function, run.heap.fill(left), run.heap.fill(right))
