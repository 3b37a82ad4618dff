"""Python's attribute protocol, with each dict and class on the way read through the heap."""

from __future__ import annotations

import threading
from enum import Enum
from functools import partial
from types import CellType, FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import arrays, kinds
from jittir.dispatch.evaluator.reads import ABSENT, class_attribute, constant_key
from jittir.dispatch.values import Wrapper, token
from jittir.errors import TraceError
from jittir.trace.refusals import refusal
from jittir.trace.strided import Flags

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_TRANSPARENT = (ModuleType, FunctionType, CellType, partial, property, staticmethod, classmethod, Enum)
"""Types written in C, or with a base that is, whose attributes are nonetheless found the usual way."""


def type_of(run: Evaluation, value: Any) -> type:
    """What `type` gives without the decorator."""
    if not kinds.is_stand_in(value):
        return type(value)
    return run.foreign.get(id(value)) or value.__class__


def find(run: Evaluation, owner: Any, name: str) -> Any:
    """Like `get`, with ABSENT in place of an AttributeError."""
    try:
        return get(run, owner, name)
    except AttributeError as error:
        if not run.may_catch(error, is_protected=True):
            raise
        return ABSENT


def get(run: Evaluation, owner: Any, name: str) -> Any:
    kind = type(owner)
    if name == "__class__" and (kinds.is_stand_in(owner) or kinds.is_builtin_class(kind)):
        return type_of(run, owner)
    if kinds.is_stand_in(owner):
        return _of_stand_in(run, owner, name)
    if issubclass(kind, type):
        return _of_class(run, owner, name)
    if kind is super:
        return _inherited(run, owner, name)
    if kind is MethodType and not hasattr(MethodType, name):
        return get(run, owner.__func__, name)
    if issubclass(kind, Wrapper):
        run.heap.pin(owner)
        if (value := run.heap.item(run.heap.instance_dict(owner), name)) is not ABSENT:
            return value
    if issubclass(kind, ModuleType):
        run.heap.adopt(owner)
    if issubclass(kind, Enum):
        if name == "name" or (name == "value" and constant_key(owner._value_)):
            return getattr(owner, name)
        run.heap.adopt_member(owner)
    if kind is threading.local and run.heap.outsider(owner) and not (run.has_had_effects or name[:2] == "__"):
        if (value := run.heap.attribute(owner, name)) is ABSENT:
            raise run.vouch(AttributeError(f"'_thread._local' object has no attribute {name!r}"))
        return value
    if run.is_handed_over(owner) or not is_transparent(owner):
        return _of_opaque(run, owner, name)
    getter = run.heap.class_attribute(kind, "__getattribute__")
    try:
        return (
            run.call(getter, owner, name) if type(getter) is FunctionType else generic_get(run, owner, name)
        )
    except AttributeError as error:
        if kind is ModuleType:
            fallback, args = run.heap.item(run.heap.instance_dict(owner), "__getattr__"), [name]
        else:
            fallback, args = run.heap.class_attribute(kind, "__getattr__"), [owner, name]
        if fallback is ABSENT or not run.may_catch(error, is_protected=True):
            raise
    return run.call(fallback, *args)


def is_transparent(owner: Any) -> bool:
    kind = type(owner)
    if kind is tuple or issubclass(kind, Wrapper):
        return False
    return (
        issubclass(kind, (tuple, *_TRANSPARENT)) or kinds.is_container(owner) or kinds.is_python_object(owner)
    )


def generic_get(run: Evaluation, owner: Any, name: str) -> Any:
    """`object.__getattribute__`."""
    kind = type(owner)
    if name == "__class__":
        return kind
    if name == "__dict__" and (own := run.heap.instance_dict(owner)) is not None:
        return own
    found = run.heap.class_attribute(kind, name)
    own = run.heap.instance_dict(owner) if _method_of(run, found, "__set__") is ABSENT else None
    if own is not None and (value := run.heap.item(own, name)) is not ABSENT:
        return value
    value = found if found is ABSENT else _bound(run, found, owner, kind)
    if value is ABSENT:
        raise run.vouch(AttributeError(f"{kind.__name__!r} object has no attribute {name!r}"))
    return value


def _method_of(run: Evaluation, descriptor: Any, name: str) -> Any:
    if descriptor is ABSENT or token(descriptor) is not None or kinds.is_stand_in(descriptor):
        return ABSENT
    if issubclass(type(descriptor), Wrapper):
        return class_attribute(type(descriptor), name)
    return run.heap.class_attribute(type(descriptor), name)


def _bound(run: Evaluation, found: Any, owner: Any, kind: type) -> Any:
    """What a class's attribute becomes when read through an instance, or with None through the class."""
    form, getter = type(found), _method_of(run, found, "__get__")
    if getter is ABSENT:
        return found
    if form is staticmethod or form is classmethod:
        function = run.heap.field(found, "__func__")
        return function if form is staticmethod else MethodType(function, kind)
    if issubclass(form, Wrapper):
        return found if getter(found, owner, kind) is found else MethodType(found, owner)
    if type(getter) is FunctionType:
        return run.call(getter, found, owner, kind)
    if owner is not None and issubclass(form, property):
        return run.call(run.heap.field(found, "fget"), owner)
    if owner is not None and form in (MemberDescriptorType, GetSetDescriptorType):
        return run.heap.field(owner, found.__name__)
    return getter(found, owner, kind)


def _of_class(run: Evaluation, kind: type, name: str) -> Any:
    meta = type(kind)
    if name == "__dict__" and not kinds.is_builtin_class(kind) and not run.is_real:
        raise refusal(f"the __dict__ of the class {kind.__name__} cannot be guarded", "use getattr")
    is_member = issubclass(kind, Enum) and name in kind.__members__
    is_field = type(class_attribute(type, name)) in (MemberDescriptorType, GetSetDescriptorType)
    if is_member or is_field or kinds.is_builtin_class(kind):
        return run.vouched(getattr, kind, name)
    if (found := run.heap.class_attribute(kind, name)) is not ABSENT:
        return _bound(run, found, None, kind)
    if (found := run.heap.class_attribute(meta, name)) is not ABSENT:
        return _bound(run, found, kind, meta)
    if (fallback := run.heap.class_attribute(meta, "__getattr__")) is not ABSENT:
        return run.call(fallback, kind, name)
    raise run.vouch(AttributeError(f"type object {kind.__name__!r} has no attribute {name!r}"))


def _inherited(run: Evaluation, proxy: Any, name: str) -> Any:
    owner, kind = proxy.__self__, proxy.__self_class__
    for base in kind.__mro__[kind.__mro__.index(proxy.__thisclass__) + 1 :]:
        found = run.heap.class_attribute(base, name)
        if name in vars(base):
            return _bound(run, found, None if owner is kind else owner, kind)
    raise run.vouch(AttributeError(f"'super' object has no attribute {name!r}"))


def _of_stand_in(run: Evaluation, owner: Any, name: str) -> Any:
    if name not in ("shape", "ndim"):
        run.refuse_if_foreign(owner, name)
    kind = owner.__class__
    if kind is not type(owner) and kinds.is_builtin_class(kind) and not hasattr(kind, name):
        raise run.vouch(AttributeError(f"{kind.__name__!r} object has no attribute {name!r}"))
    if kinds.is_symbolic(owner) and type(class_attribute(kind, name)) in kinds.UNBOUND_BUILTINS:
        return arrays.Method(owner, name)
    if name == "flags" and (outsider := run.heap.outsider(owner)) and type(outsider.real) is np.ndarray:
        return Flags(owner, partial(run.heap.attribute, owner, "flags", "owndata"))
    try:
        return run.traced(getattr, owner, name)
    except TraceError as error:
        if not kinds.is_symbolic(owner):
            raise
        return run.instead_of(error, getattr, (owner, name), {})


def _of_opaque(run: Evaluation, owner: Any, name: str) -> Any:
    """Of an object whose state only C code can see."""
    is_method = callable(class_attribute(type(owner), name)) and name not in getattr(owner, "__dict__", ())
    if is_method or not run.is_opaque(owner):
        return run.vouched(getattr, owner, name)
    return run.host_step(getattr, (owner, name), {}, is_pure=False, varies=True)


def assign(run: Evaluation, owner: Any, name: str, value: Any) -> None:
    """Sets an attribute, or with ABSENT deletes it."""
    method = "__delattr__" if value is ABSENT else "__setattr__"
    setter = ABSENT if kinds.is_stand_in(owner) else run.heap.class_attribute(type(owner), method)
    if setter is not ABSENT and (type(setter) is FunctionType or getattr(setter, "__name__", "") != method):
        run.call(setter, owner, name, *([] if value is ABSENT else [value]))
    else:
        generic_assign(run, owner, name, value)


def generic_assign(run: Evaluation, owner: Any, name: str, value: Any) -> None:
    """`object.__setattr__` and `object.__delattr__`."""
    kind, values = type(owner), [] if value is ABSENT else [value]
    if issubclass(kind, type) and values and not kinds.is_builtin_class(owner):
        return run.heap.set_field(owner, name, value)
    if kinds.is_stand_in(owner) or not is_transparent(owner):
        is_plain_array = kind is np.ndarray and kinds.is_symbolic(value)
        if not run.is_real and (is_plain_array or run.heap.outsider(owner) or run.is_opaque(owner)):
            raise refusal(f"setting {owner.__class__.__name__}.{name} cannot be traced", "set it outside")
        return run.traced(setattr if values else delattr, owner, name, *values)  # type: ignore[no-any-return]
    found = run.heap.class_attribute(kind, name)
    setter = _method_of(run, found, "__set__" if values else "__delete__")
    own = run.heap.instance_dict(owner) if setter is ABSENT else None
    if type(setter) is FunctionType:
        run.call(setter, found, owner, *values)
    elif issubclass(type(found), property):
        run.call(run.heap.field(found, "fset" if values else "fdel"), owner, *values)
    elif own is not None and values:
        run.heap.set_item(own, name, value)
    elif own is not None and run.heap.item(own, name) is not ABSENT:
        del run.heap.fill(own)[name]
    elif setter is not ABSENT and not run.heap.outsider(owner):
        setter(found, owner, *values)
    elif type(found) is MemberDescriptorType and values and kinds.is_python_object(owner):
        run.heap.set_field(owner, name, value)
    else:
        raise refusal(f"changing {kind.__name__}.{name} cannot be traced", "change it outside")
    return None
