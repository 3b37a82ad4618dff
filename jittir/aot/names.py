"""Names and types as C sees them. A user's name is used only if it is no keyword, macro or libc function."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from jittir.calling.arguments import c_dtype
from jittir.ir.buffer import Buffer
from jittir.ir.func import Param

_PLAIN = re.compile(r"[A-Za-z][A-Za-z0-9_]*")

_KEYWORDS = re.compile(
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl|concept|const|"
    "consteval|constexpr|constinit|const_cast|continue|co_await|co_return|co_yield|decltype|default|delete|"
    "do|double|dynamic_cast|else|enum|explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|"
    "mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|or_eq|private|protected|public|register|"
    "reinterpret_cast|requires|restrict|return|short|signed|sizeof|static|static_assert|static_cast|struct|"
    "switch|template|this|thread_local|throw|true|try|typedef|typeid|typename|typeof|typeof_unqual|union|"
    "unsigned|using|virtual|void|volatile|while|xor|xor_eq|"
    # Types, and macros of the compiler and the standard headers.
    r"(u?int\w*|char\d+|wchar|size|ptrdiff)_t|U?INT\w*_(MIN|MAX|WIDTH)|(SIZE|PTRDIFF|WCHAR|WINT)_(MIN|MAX)|"
    r"DLTensor|JITTIR_\w*|jittir_\w*|I|NULL|EOF|NAN|INFINITY|complex|errno|linux|unix|std|stdin|stdout|stderr"
)

_C_LIBRARY = re.compile(
    "(a?(sin|cos|tan)h?|atan2|cbrt|ceil|copysign|erfc?|exp(2|10|m1)?|fabs|fdim|floor|fma|fmax|fmin|fmod|"
    "frexp|hypot|ldexp|[lt]?gamma|log(2|10|1p|b)?|modf|nan|nearbyint|nextafter|pow|remainder|l{0,2}rint|"
    "l{0,2}round|sincos|sqrt|trunc|conj|[jy][01n])[fl]?|l{0,2}(abs|div)|is(nan|inf|finite)|signbit|"
    "(m|c|re|aligned_)alloc|free|mem(cpy|move|set|cmp|chr)|str(n?(cpy|cat|cmp)|len|r?chr|str)|r?index|"
    "(f|s|sn)?(printf|scanf)|puts|f?(open|close|read|write)|main|abort|exit|assert|qsort|s?rand(om)?|time|"
    r"clock(_gettime)?|sleep|select|signal|system|remove|rename|truncate|getenv|getpid|sysconf|syscall|(pthread|sched)_\w+"
)


class Symbols(NamedTuple):
    """What an exported kernel defines. The last two are for `jittir.load`."""

    plain: str
    tensors: str
    error: str
    detailed: str
    """The plain entry, with one more pointer for the integers that a failure's message shows."""
    description: str


def symbols_of(name: str) -> Symbols:
    return Symbols(name, f"{name}_dl", f"{name}_error", f"{name}_jittir_call", f"{name}_jittir_about")


def why_not_a_c_name(name: str) -> str | None:
    """Why a kernel cannot have this name in C, if it cannot."""
    if not _PLAIN.fullmatch(name):
        return "a C name is an ASCII letter and then letters, digits and underscores"
    if _KEYWORDS.fullmatch(name) or "_jittir_" in name:
        return "it is reserved in C, in C++ or by jittir"
    if _C_LIBRARY.fullmatch(name):
        return "C programs already have a function of that name"
    return None


def check_name(name: object) -> None:
    if not isinstance(name, str):
        raise TypeError(f"the name of a kernel must be a string, got {type(name).__name__}")
    if why := why_not_a_c_name(name):
        raise ValueError(f"cannot export a kernel under the name {name!r}: {why}; give it another name")


def parameter_names(suggestions: Iterable[str]) -> list[str]:
    """Distinct names for a prototype, the same as those suggested wherever C allows."""
    names: list[str] = []
    for position, suggestion in enumerate(suggestions):
        name = suggestion if _PLAIN.fullmatch(suggestion) else f"arg{position}"
        if _KEYWORDS.fullmatch(name):
            name = f"arg_{name}"
        while name in names:
            name += "_"
        names.append(name)
    return names


def c_type(param: Param) -> str:
    if isinstance(param, Buffer) and param.dtype.kind == "opaque":
        return "void"
    dtype = c_dtype(param)
    return f"{dtype}_t" if dtype.is_integer else "float" if dtype.bits == 32 else "double"
