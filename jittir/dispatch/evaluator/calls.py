"""Decides how a call is made. In order of preference, it is

modelled      if the answer would give a stand-in or a shadow away, as that of `isinstance` would (`models`)
traced        through the table of traced forms, or numpy's dispatch to a stand-in
just made     if it is known to be pure, and its arguments are plain data
evaluated     if it is written in Python
a host step   if it cannot run code of the user's, which might read or write anything
refused
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextvars import Context
from functools import _lru_cache_wrapper, partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from jittir.dispatch.evaluator import arrays, attributes, containers, kinds, models, objects
from jittir.dispatch.evaluator.passing import Callback, Items, concrete, survey
from jittir.dispatch.evaluator.reads import ABSENT, constant_key
from jittir.dispatch.outputs import deliver, inline
from jittir.dispatch.steps import is_draw
from jittir.dispatch.trees import has_part
from jittir.dispatch.values import Wrapper, token
from jittir.errors import TraceError
from jittir.trace import Traced
from jittir.trace.forms import form_of
from jittir.trace.host import name_of
from jittir.trace.refusals import not_traced, refusal, refusals_are_final

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.evaluation import Evaluation

_COMPARING = (operator.eq, operator.ne, operator.contains, set, frozenset, str, repr, format)
"""These may be given functions and modules, since they do not call them."""
_NUMBERS = frozenset({int, float, bool})
_TEXT = (str, repr, ascii, format, hash)
_NAMES_OF_TEXT = ("__repr__", "__str__", "__format__", "array2string", "array_repr", "array_str")


def call(run: Evaluation, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    kind = type(callee)
    # These two are most of the calls that a function makes while it builds a table in Python.
    if id(callee) in kinds.ON_NUMBERS and not kwargs and _NUMBERS.issuperset(map(type, args)):
        return run.vouched(callee, *args)
    if kind is BuiltinFunctionType and type(callee.__self__) is list:
        return containers.call_method(run, callee, args, kwargs)
    if (result := models.call(run, callee, args, kwargs)) is not NotImplemented:
        return result
    if kind is arrays.Method:
        return callee.call(run, args, kwargs)
    if kind is Callback or (kind is MethodType and _is_our_own(callee.__self__)):
        return callee(*args, **kwargs)
    if kind is MethodType:
        if kinds.is_stand_in(callee.__self__):
            return call_pure(run, callee.__func__, (callee.__self__, *args), kwargs)
        if kinds.varies(callee) and kinds.is_installed(kinds.package_of(kinds.module_of(callee))):
            return _call_method_of_opaque(run, callee, args, kwargs)
        return run.call(callee.__func__, callee.__self__, *args, **kwargs)
    if kind is partial:
        function, first, keywords = (run.heap.field(callee, name) for name in ("func", "args", "keywords"))
        return run.call(function, *first, *args, **{**run.heap.fill(keywords), **kwargs})
    if issubclass(kind, Wrapper):
        return _call_jitted(run, callee, args, kwargs)
    if kind is _lru_cache_wrapper:
        return _call_cached(run, callee, args, kwargs)
    if kind in kinds.UNBOUND_BUILTINS and args:
        if args[0] is None:  # `__get__` would take that for no object at all.
            return run.vouched(callee, *args, **kwargs)
        if kinds.is_stand_in(args[0]):
            return run.call(attributes.get(run, args[0], callee.__name__), *args[1:], **kwargs)
        return run.call(callee.__get__(args[0], type(args[0])), *args[1:], **kwargs)
    if kind in kinds.BOUND_BUILTINS and not isinstance(callee.__self__, ModuleType | type | None):
        if kinds.is_container(callee.__self__) or isinstance(
            callee.__self__, (tuple, *kinds.FROZEN_MAPPINGS)
        ):
            return containers.call_method(run, callee, args, kwargs)
        return _call_method_of_opaque(run, callee, args, kwargs)
    if kinds.is_stand_in(callee):
        return call_pure(run, callee, args, kwargs, may_step=False)
    if kind is FunctionType:
        return _call_function(run, callee, args, kwargs)
    if kinds.is_user_object(callee) and (method := objects.special(run, callee, "__call__")):
        return run.call(method, callee, *args, **kwargs)
    if (kinds.is_pure(callee) and not run.is_opaque(callee)) or _has_constant_seed(run, callee, args, kwargs):
        return call_pure(run, callee, args, kwargs)
    if issubclass(kind, type) and not kinds.is_builtin_class(callee) and not kinds.varies(callee):
        return _instantiate(run, callee, args, kwargs)
    return _call_unknown(run, callee, args, kwargs)


def _has_constant_seed(run: Evaluation, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """A generator with such a seed is made while tracing, and its draws are constants."""
    is_seeding = not run.is_real and kinds.is_seeding(callee, args, kwargs)
    return is_seeding and not survey(run, [*args, *kwargs.values()]).stand_ins


def _is_our_own(value: Any) -> bool:
    """Whether it is one of the evaluator's objects, such as a generator."""
    return kinds.is_within(type(value).__module__, (__package__,))


def call_pure(
    run: Evaluation,
    callee: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    may_step: bool = True,
    also: Any = None,
) -> Any:
    """Calls what looks only at its arguments and at `also`. It gets stand-ins, if it takes them."""
    args = [_prepared(run, callee, each) for each in args]
    kwargs = {name: _prepared(run, callee, each) for name, each in kwargs.items()}
    everything = [also, *args, *kwargs.values()]
    found = survey(run, [each for each in everything if type(each) not in (Callback, Items)])
    has_callback = any(type(each) in (Callback, Items) for each in everything)
    if run.is_real:
        return callee(*args, **kwargs)
    if found.instance is not None or found.opaque is not None or (found.code and not _only_compares(callee)):
        if not may_step:
            raise found.refusal(callee)
        return _call_unknown(run, callee, args, kwargs)
    is_text, package = _makes_text(callee, args), kinds.package_of(kinds.module_of(callee))
    arrays.before_write(run, kwargs.get("out"), *args)
    if is_text and found.stand_ins:
        args, kwargs = concrete(run, args), concrete(run, kwargs)
        if (found := survey(run, [*args, kwargs])).stand_ins:
            raise refusal(
                "the text of a traced array is not known until the kernel runs", "format it outside"
            )
    if is_text and found.arrays:
        raise refusal("the text of an array depends on numpy's print options", "format it outside")
    try:
        form = form_of(callee)
        if form and (result := run.traced(form, *args, **kwargs)) is not NotImplemented:
            # np.asarray of a tensor is another object, with numpy's methods.
            return result[...] if package == "numpy" and id(result) in run.foreign else result
        if not found.stand_ins:
            return arrays.made(run, (run.traced if has_callback else run.vouched)(callee, *args, **kwargs))
        # Some of SciPy is only slicing and padding. With a form, or only sizes to go by, it gains nothing.
        may_be_numpy = not (form or has_callback) and any(type(x) is Traced and x.ndim for x in args)
        if type(callee) is not FunctionType or not (
            package == "numpy" or (package == "scipy" and may_be_numpy)
        ):
            return arrays.made(run, _with_stand_ins(run, callee, args, kwargs))
    except TraceError as error:
        if not may_step or has_callback or package == "jittir":
            raise
        return run.instead_of(error, callee, args, kwargs)
    return _evaluate_library(run, callee, args, kwargs, is_pure=True)


def _with_stand_ins(run: Evaluation, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if kinds.needs_real_values(callee):
        with refusals_are_final():  # Otherwise the refusal would end the trace, though a step answers it.
            raise not_traced(name_of(callee))
    try:
        return run.traced(callee, *args, **kwargs)
    except TypeError as error:
        # C code may insist on a real number, or on one that can be hashed.
        if isinstance(error, TraceError) or any(isinstance(each, np.ndarray | np.generic) for each in args):
            raise
        real_args, real_kwargs = concrete(run, list(args)), concrete(run, dict(kwargs))
        is_real = not survey(run, [real_args, real_kwargs]).stand_ins
        return (run.vouched if is_real else run.traced)(callee, *real_args, **real_kwargs)


def _prepared(run: Evaluation, callee: Any, argument: Any) -> Any:
    """An argument in a form that `survey` can see through."""
    kind = type(argument)
    if token(argument) is not None or kinds.is_symbolic(argument):
        return argument
    if issubclass(kind, Iterator) and not run.is_opaque(argument) and not kinds.is_user_object(argument):
        run.use(argument)
        # The built-ins read all the items at once. Others may read few, or read them later.
        is_eager = kinds.module_of(callee) in ("builtins", "math")
        return list(argument) if is_eager else Items(run, argument)
    is_function = issubclass(kind, (FunctionType, MethodType, partial, Wrapper, *kinds.BOUND_BUILTINS))
    if is_function and not _only_compares(callee):
        is_trusted = kinds.is_immutable(argument) and kinds.is_pure(argument)
        return (
            argument
            if is_trusted and kinds.module_of(callee) not in ("builtins", "_functools")
            else Callback(run, argument)
        )
    return argument


def _only_compares(callee: Any) -> bool:
    return any(callee is each for each in _COMPARING)


def _makes_text(callee: Any, args: Sequence[Any]) -> bool:
    is_formatting = callee in (operator.mod, operator.imod) and isinstance(args[0], str | bytes)
    is_exception = isinstance(callee, type) and issubclass(callee, BaseException)
    is_method = type(callee) in kinds.BOUND_BUILTINS and isinstance(callee.__self__, str)
    is_named = getattr(callee, "__name__", None) in _NAMES_OF_TEXT
    return is_formatting or is_exception or is_method or is_named or any(callee is each for each in _TEXT)


def _call_unknown(run: Evaluation, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """A host step, unless a traced form takes the call."""
    if run.is_real:
        return run.host_step(callee, args, kwargs, is_pure=False)
    found, reason = survey(run, [*args, *kwargs.values()]), None
    if found.instance is not None and kinds.is_installed(kinds.package_of(type(found.instance).__module__)):
        run.hand_over([*args, *kwargs.values()])
    elif found.instance is not None or found.made is not None or found.code:
        raise found.refusal(callee)
    elif found.opaque is None and (form := form_of(callee)):
        try:
            if (result := run.traced(form, *args, **kwargs)) is not NotImplemented:
                return result
        except TraceError as error:
            reason = run.unless_final(error)
    if not callable(callee):
        raise run.vouch(TypeError(f"{callee.__class__.__name__!r} object is not callable"))
    owner = getattr(callee, "__self__", None)
    if found.shared and not is_draw(callee):
        raise refusal(f"{name_of(callee)} may change the container that it is given", "pass it a tuple")
    if kinds.may_keep_arrays(owner) and has_part((args, kwargs), lambda part: isinstance(part, np.ndarray)):
        raise refusal(f"{name_of(callee)} may keep the array that it is given", "call it outside")
    if kinds.needs_its_caller(callee) or any(
        map(kinds.may_run_user_code, [callee, owner, *args, *kwargs.values()])
    ):
        raise refusal(f"{name_of(callee)} may read or change anything", "call it outside the jitted function")
    run.heap.pin(callee)
    has_state = found.opaque is not None or found.instance is not None or run.is_opaque(owner)
    return run.host_step(
        callee, args, kwargs, is_pure=False, reason=reason, varies=has_state or kinds.varies(callee)
    )


def _call_method_of_opaque(
    run: Evaluation, method: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    owner = method.__self__
    if traced := arrays.method_for(run, method, args, kwargs):
        return run.call(traced, *args, **kwargs)
    if kinds.is_immutable(method) and kinds.is_pure_method(method):
        return call_pure(run, method, args, kwargs)
    is_made = run.heap.outsider(method) is None and not run.is_opaque(owner)
    if is_made and not kinds.is_user_object(owner) and kinds.is_pure_method(method):
        return call_pure(run, method, args, kwargs, may_step=False, also=owner)
    if kinds.is_user_object(owner):
        run.hand_over([owner])
    elif not (run.is_real or run.heap.outsider(method) or run.is_opaque(owner) or type(owner) is np.ndarray):
        raise refusal(f"{name_of(method)} cannot be traced", "call it outside the jitted function")
    return _call_unknown(run, method, args, kwargs)


def _call_function(
    run: Evaluation, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    package = kinds.package_of(kinds.module_of(function))
    if kinds.is_pure(function) or _has_constant_seed(run, function, args, kwargs):
        return call_pure(run, function, args, kwargs)
    is_library = kinds.is_installed(package) and package != run.home
    if form_of(function) or (is_library and kinds.varies(function)):
        return _call_unknown(run, function, args, kwargs)
    is_self_contained = is_library and (not function.__closure__ or kinds.wraps_library(function))
    if is_self_contained and kinds.is_plain_data([*args, *kwargs.values()]):
        return _evaluate_library(run, function, args, kwargs, is_pure=False)
    return run.evaluate(function, args, kwargs)


def _evaluate_library(
    run: Evaluation, function: FunctionType, args: Sequence[Any], kwargs: Mapping[str, Any], is_pure: bool
) -> Any:
    """Evaluates a library's function like any other. If that fails, it is a host step in the next trace."""
    site = (function.__code__, *run.site())
    if run.is_in_library and not is_pure:
        return run.evaluate(function, args, kwargs)
    if reason := run.memory.host_calls.get(site):
        found = survey(run, [*args, *kwargs.values()])
        if not found.is_data:
            raise found.refusal(function)
        run.heap.pin(function)
        return run.host_step(function, args, kwargs, is_pure=is_pure, reason=TraceError(reason))
    with run.in_library(site):
        return run.evaluate(function, args, kwargs)


def _instantiate(run: Evaluation, kind: type, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    heap = run.heap
    if type(method := heap.class_attribute(type(kind), "__call__")) is FunctionType:
        return run.call(method, kind, *args, **kwargs)
    new = attributes.get(run, kind, "__new__")
    is_known = type(new) is FunctionType or new in (object.__new__, dict.__new__, tuple.__new__)
    if not is_known and not issubclass(kind, BaseException):
        return _call_unknown(run, kind, args, kwargs)
    if heap.class_attribute(kind, "__del__") is not ABSENT and not run.is_real:
        raise refusal(f"a {kind.__name__} has a finalizer, which would run in a trace", "make it outside")
    instance = run.call(new, kind, *args, **kwargs) if new is not object.__new__ else object.__new__(kind)
    initialize = heap.class_attribute(kind, "__init__")
    if initialize is object.__init__ and new is object.__new__ and (args or kwargs):
        raise TypeError(f"{kind.__name__}() takes no arguments")
    if issubclass(type(instance), kind) and initialize is not object.__init__:
        run.call(initialize, instance, *args, **kwargs)
    return instance


def _call_jitted(run: Evaluation, jitted: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    function = run.heap.item(run.heap.instance_dict(jitted), "__wrapped__")
    if type(function) is MethodType and isinstance(function.__func__, Wrapper):  # A bound jitted method.
        return run.call(function, *args, **kwargs)
    rest, out = jitted._dispatcher.without_out(kwargs)
    if run.is_real:
        return deliver(run.call(function, *args, **rest), out)
    survey(run, [out])
    return inline(Callback(run, function), args, rest, out)


def _call_cached(run: Evaluation, cached: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What a cache holds for constant arguments is a place like any other, and is looked up in each call."""
    outsider, key = (
        run.heap.outsider(cached),
        (concrete(run, tuple(args)), concrete(run, tuple(kwargs.items()))),
    )
    if run.is_real:
        return cached(*args, **kwargs)
    if outsider is None or constant_key(key) is None or cached.cache_parameters()["maxsize"] == 0:
        raise refusal(
            f"the cache of {name_of(cached)} cannot be guarded for these arguments", "pass constants"
        )
    if run.heap.writes() and not kinds.is_installed(kinds.package_of(kinds.module_of(cached))):
        raise refusal(f"{name_of(cached)} might read what was just assigned", "call it before the assignment")
    source = outsider.source.then("cached", (*key, constant_key(key)))
    return run.heap.read(source, Context().run(cached, *key[0], **dict(key[1])))
