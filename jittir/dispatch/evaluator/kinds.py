"""What is known about types and callables. Whatever is not listed here is taken to have state and effects."""

from __future__ import annotations

import builtins
import collections
import datetime
import decimal
import fractions
import functools
import itertools
import math
import os
import random
import re
import struct
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence
from enum import Enum
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from jittir.dispatch.values import Wrapper, is_generator, token
from jittir.trace import Size, Traced

CONTAINERS = (list, dict, set, collections.deque, collections.OrderedDict, collections.defaultdict)
FROZEN_MAPPINGS: tuple[type, ...] = (
    types.MappingProxyType,
    *filter(None, [vars(builtins).get("frozendict")]),
)
BOUND_BUILTINS = (BuiltinFunctionType, MethodWrapperType)
UNBOUND_BUILTINS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
READ_IN_PARTS = (
    FunctionType,
    types.CellType,
    functools.partial,
    property,
    staticmethod,
    classmethod,
    Wrapper,
)
"""Written in C or by us, but with all their state in attributes that the heap can read."""

_IMMUTABLE = (
    *UNBOUND_BUILTINS,
    *(types.MemberDescriptorType, types.GetSetDescriptorType, types.CodeType, types.NotImplementedType),
    *(types.GenericAlias, types.UnionType, re.Pattern, struct.Struct, PurePath, Enum),
    *(fractions.Fraction, decimal.Decimal, datetime.date, datetime.timedelta),
    *(np.ufunc, type(np.pad), np.finfo, np.iinfo, np.errstate),
    *map(type, (np.r_, np.c_, np.s_, np.mgrid, np.ogrid, np._NoValue)),
    type(collections.namedtuple("Pair", "first").first),  # type: ignore[attr-defined]
)
_IMMUTABLE_TYPE_FLAG = 1 << 8

_PURE_BUILTINS = frozenset(
    "abs all any ascii bin chr divmod format hash hex len max min oct ord pow repr round sorted sum "  # noqa: SIM905
    "bool bytes bytearray complex dict enumerate float frozenset frozendict int list map object range "
    "reversed set slice str tuple zip property staticmethod classmethod".split()
)
_PURE_MODULES = (
    *("numpy", "einops", "jittir", "math", "cmath", "operator", "_operator", "itertools", "_struct", "re"),
    *("fractions", "decimal", "_bisect", "_heapq", "json", "typing", "colorsys", "textwrap"),
    *(f"scipy.{name}" for name in ("ndimage", "signal", "special", "linalg", "fft", "interpolate")),
)
_PURE_OTHERS = (
    *(functools.reduce, os.fspath, types.SimpleNamespace, types.MappingProxyType),
    *(collections.deque, collections.OrderedDict, collections.defaultdict, datetime.timedelta),
)
_PURE_IN_OPENCV = re.compile(
    r"(get\w*(Kernels?|Element|Matrix2D|Transform)|invertAffineTransform|warp\w+|remap|resize|pyr(Up|Down)"
    r"|\w*[bB]lur|\w*[fF]ilter(2D)?|Sobel|Scharr|Laplacian|Canny|erode|dilate|morphologyEx|distanceTransform"
    r"|cvtColor|\w*[tT]hreshold|inRange|LUT|(equalize|calc)Hist|normalize|convertScaleAbs|integral|minMaxLoc"
    r"|split|merge|flip|rotate|transpose|copyMakeBorder|[hv]concat|mean(StdDev)?|magnitude|matchTemplate"
    r"|add(Weighted)?|subtract|multiply|divide|absdiff|bitwise_\w+)$"
)
_IMPURE_IN_NUMPY = re.compile(
    r"(load|save|set|get)(z|z_compressed|txt|err|errcall|bufsize|_?printoptions)?$"
    r"|fromfile|tofile|fromregex|genfromtxt|dump$|(open_)?memmap|datetime64|printoptions"
)
_VARYING_MODULES = (
    *("numpy.random", "random", "_random", "secrets", "uuid", "time", "datetime", "_datetime"),
    *("posix", "nt", "os", "io", "_io"),
)
_READING_THE_ENVIRONMENT = ("getenv", "_Environ.__getitem__", "_createenviron", "_create_environ")
"""These functions of `os` only look in a dict, which can be guarded."""
_SEEDED = ("default_rng", "RandomState", "Generator", "SeedSequence", "PCG64", "MT19937", "Philox", "SFC64")
_INTROSPECTIVE_MODULES = (
    *("sys", "gc", "inspect", "traceback", "signal", "atexit", "weakref", "_weakref", "importlib", "runpy"),
    *("threading", "_thread", "contextvars", "_contextvars", "asyncio", "concurrent", "pickle", "_pickle"),
)
_INTROSPECTIVE_BUILTINS = frozenset(
    "__import__ breakpoint compile dir eval exec id iter locals memoryview open type vars".split()  # noqa: SIM905
)
_SELF_CONTAINED_ITERATORS = (itertools.count, type(iter(range(0))))

ON_NUMBERS = frozenset(
    map(id, [abs, divmod, float, int, max, min, pow, round, *filter(callable, vars(math).values())])
)
"""The ids of functions that can simply be called on real numbers."""
STORING = frozenset({slice, itertools.repeat, functools.partial, types.SimpleNamespace, property})
"""These keep their arguments without looking at them."""
ITERATING = frozenset(
    {list, tuple, zip, enumerate, reversed, collections.deque}
    | {
        getattr(itertools, name)
        for name in ("chain", "product", "islice", "cycle", "zip_longest", "pairwise")
    }
    | {itertools.permutations, itertools.combinations}
)
"""These iterate over their arguments, and do not look at the items."""


def is_stand_in(value: object) -> bool:
    """Whether it is one of jittir's objects, as opposed to a wrapper of the user's function."""
    kind = type(value)
    return package_of(kind.__module__) == "jittir" and not issubclass(kind, Wrapper | Enum)


def is_symbolic(value: object) -> bool:
    """Whether it stands for an array or a number."""
    return issubclass(type(value), Traced | Size)


def is_symbolic_number(value: Any) -> bool:
    return type(value) is Size or (issubclass(type(value), Traced) and value.is_scalar)


def is_numpy_number(value: object) -> bool:
    return issubclass(type(value), np.number | np.bool_)


def is_container(value: object) -> bool:
    return type(value) in CONTAINERS or issubclass(type(value), dict)


def container_base(value: object) -> Any:
    """The built-in class whose methods reach the items, whatever a subclass overrides."""
    return next(base for base in type(value).__mro__ if base in CONTAINERS)


def is_immutable(value: Any) -> bool:
    """Whether knowing which object it is means knowing all that it does."""
    kind = type(value)
    if kind in BOUND_BUILTINS:
        owner = value.__self__
        return owner is None or isinstance(owner, ModuleType | type | str | bytes) or is_immutable(owner)
    if kind is FunctionType:
        return is_pure(value)
    if kind.__module__ == "torch" and kind.__name__ in ("dtype", "device"):
        return True
    return kind is object or issubclass(kind, (type, *_IMMUTABLE)) or package_of(kind.__module__) == "typing"


def is_builtin_class(kind: type) -> bool:
    """Whether its attributes cannot be assigned, and so need no guards."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE_FLAG)


def is_python_object(value: object) -> bool:
    """Whether the evaluator can see all of its state: it has only a dict and slots."""
    kind = type(value)
    if kind is types.SimpleNamespace:
        return True
    bases = kind.__mro__[:-1]
    return bool(bases) and all(
        base is types.SimpleNamespace or (not is_builtin_class(base) and _is_defined_in_python(base))
        for base in bases
    )


def is_user_object(value: object) -> bool:
    """Whether it is an instance of a class written in Python, which C code might call back into."""
    is_other = is_stand_in(value) or is_immutable(value) or issubclass(type(value), Wrapper)
    return is_python_object(value) and not is_other


def has_hidden_state(value: object) -> bool:
    """Whether it can change in ways that only C code sees, as a generator, an iterator or a file does."""
    visible = (tuple, frozenset, slice, ModuleType, MethodType, *READ_IN_PARTS, *FROZEN_MAPPINGS)
    if token(value) is not None or type(value) is np.ndarray or issubclass(type(value), visible):
        return False
    return not (is_container(value) or is_stand_in(value) or is_immutable(value) or is_python_object(value))


def is_plain_data(values: Iterable[Any]) -> bool:
    """Whether they are constants, arrays, stand-ins and pure functions, or containers of such."""
    pending, seen = list(values), set()
    for value in pending:
        kind = type(value)
        if id(value) in seen or token(value) is not None or kind is np.ndarray or is_symbolic(value):
            continue
        seen.add(id(value))
        if kind in (list, dict) or issubclass(kind, tuple):
            pending += value.values() if isinstance(value, dict) else value
        elif kind is not slice and not (is_immutable(value) and (not callable(value) or is_pure(value))):
            return False
    return True


def _is_defined_in_python(kind: type) -> bool:
    own = vars(kind)
    is_native = type(own.get("__new__")) is BuiltinFunctionType or any(
        type(own.get(name)) is types.WrapperDescriptorType and own[name].__objclass__ is kind
        for name in ("__init__", "__getattribute__", "__call__", "__repr__")
    )
    return not is_native and package_of(kind.__module__) not in ("numpy", "logging")


def package_of(module: object) -> str:
    return module.partition(".")[0] if isinstance(module, str) else ""


def module_of(callee: Any) -> str:
    """Where the code is, which `functools.wraps` cannot disguise."""
    kind = type(callee)
    if kind is FunctionType:
        return str(callee.__globals__.get("__name__", ""))
    if kind is MethodType:
        return module_of(callee.__func__)
    if kind in BOUND_BUILTINS and not isinstance(owner := callee.__self__, ModuleType | None):
        return (owner if isinstance(owner, type) else type(owner)).__module__
    if kind is np.ufunc:
        return "numpy"
    if kind is BuiltinFunctionType and not callee.__module__:
        return "cv2" if getattr(sys.modules.get("cv2"), callee.__name__, None) is callee else ""
    return str(getattr(callee, "__module__", None) or kind.__module__)


def is_within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def is_pure(callee: Any) -> bool:
    """Whether a function or class depends on its arguments alone, and changes nothing but them."""
    module, name = module_of(callee), str(getattr(callee, "__name__", ""))
    if isinstance(callee, type) and issubclass(callee, BaseException | Enum | PurePath):
        return is_builtin_class(callee) or not issubclass(callee, BaseException)
    if type(callee) is FunctionType:
        qualified = callee.__code__.co_qualname
        if qualified.startswith("PurePath.") and package_of(module) == "pathlib":
            return True
        if "<locals>" in qualified and _wraps_user_code(callee):
            return False
    if type(callee) is np.vectorize or (type(callee) is np.ufunc and name.endswith("(vectorized)")):
        return False
    if module == "builtins":
        return name in _PURE_BUILTINS
    if module == "cv2":
        return bool(_PURE_IN_OPENCV.match(name))
    is_pure_module = is_within(module, _PURE_MODULES) and not varies(callee)
    return is_pure_module or any(callee is other for other in _PURE_OTHERS)


def _wraps_user_code(function: FunctionType) -> bool:
    wrapped = vars(function).get("__wrapped__")
    return wrapped is not None and not is_pure(wrapped)


def wraps_library(function: FunctionType) -> bool:
    """Whether it is a library's own function behind decorators, and not a user's."""
    while type(inner := vars(function).get("__wrapped__")) is FunctionType:
        if not is_installed(package_of(module_of(function := inner))):
            return False
        if not function.__closure__:
            return True
    return False


def is_pure_method(method: Any) -> bool:
    """For a method of a constant, or of an object that pure calls have made."""
    return method.__name__ not in ("tofile", "dump")


def needs_real_values(callee: Any) -> bool:
    """For a pure callable: whether it would reject a stand-in, or convert it and so fix its value."""
    package, name = package_of(module_of(callee)), getattr(callee, "__name__", "")
    if type(callee) is FunctionType:
        return package not in ("jittir", "einops")
    return package in ("math", "cmath", "cv2", "scipy") and name not in ("ceil", "floor", "trunc", "prod")


def is_seeding(callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether the call makes a random generator from a seed, so that it draws the same numbers each time."""
    is_numpy = is_within(module_of(callee), ("numpy.random",)) and getattr(callee, "__name__", "") in _SEEDED
    return (is_numpy or callee is random.Random) and next(iter([*args, *kwargs.values()]), None) is not None


def needs_its_caller(callee: Any) -> bool:
    """Whether it looks at or changes the interpreter's own state, which a host step would not share."""
    module, name = module_of(callee), str(getattr(callee, "__name__", ""))
    if package_of(module) == "numpy":
        return name.startswith("set") and varies(callee) and "random" not in module
    if module in ("builtins", "io", "_io"):
        return name in _INTROSPECTIVE_BUILTINS
    return is_within(module, _INTROSPECTIVE_MODULES)


def may_keep_arrays(owner: Any) -> bool:
    """Whether it is one of Python's own stateful objects. They do not read arrays, but hold them."""
    is_standard = package_of(type(owner).__module__) in sys.stdlib_module_names
    return is_standard and has_hidden_state(owner) and not is_generator(owner)


def may_run_user_code(value: Any) -> bool:
    """Whether C code that is given it might reach the user's code or objects, unseen by the evaluator."""
    kind = type(value)
    if kind is np.vectorize or kind is np.ufunc:
        return not is_pure(value)
    if kind is FunctionType:
        return not is_installed(package_of(module_of(value)))
    if not has_hidden_state(value) and not issubclass(kind, type):
        return False
    if issubclass(kind, Iterator | MappingView | memoryview):
        return kind not in _SELF_CONTAINED_ITERATORS
    return any(
        not is_builtin_class(base)
        and _is_defined_in_python(base)
        and not is_installed(package_of(base.__module__))
        for base in (value if issubclass(kind, type) else kind).__mro__
    )


def varies(callee: Any) -> bool:
    """Whether it is known to give another result in each call, as draws, clocks and files do."""
    module = module_of(callee)
    if package_of(module) == "numpy" and _IMPURE_IN_NUMPY.match(str(getattr(callee, "__name__", ""))):
        return True
    if module == "os" and str(getattr(callee, "__qualname__", "")).startswith(_READING_THE_ENVIRONMENT):
        return False
    return is_within(module, _VARYING_MODULES)


@functools.lru_cache(maxsize=256)
def is_installed(package: str) -> bool:
    """Whether a package belongs to Python or was installed, as opposed to being the user's own code."""
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if package in sys.stdlib_module_names and (not file or file.startswith(os.path.dirname(os.__file__))):
        return True
    return package != "__main__" and ("site-packages" in file or "dist-packages" in file)
