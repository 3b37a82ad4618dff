"""Carries an error out of a `prange` loop that calls a kernel, to the code that started the loop.

numba raises an error from the body of a parallel loop on the worker thread that met it, where nobody looks.
The worker skips its remaining iterations, and the loop seems to succeed with part of its output unwritten.

numba has no hook for this, so we wrap the function that emits the launch of such a loop. The launch gets a
slot on its stack, the workers put the first error there, and the launching thread raises it once all have
finished. Loops that call no kernel are compiled exactly as before.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cache, partial
from typing import Any

from numba.core import cgutils
from numba.core.callconv import CPUCallConv
from numba.parfors import parfor_lowering

from jittir.interop.numba_bridge import ENTRY_VARIABLE, PendingError, announce_collection, postpone


def propagate_errors_of(library: Any) -> None:
    """Wrap launches now, and in any process that loads `library`, which calls a kernel, from the cache."""
    wrap_parallel_launches()
    library._reload_init.add(wrap_parallel_launches)


@cache
def wrap_parallel_launches() -> None:
    """numba's cache names this function."""
    parfor_lowering.call_parallel_gufunc = partial(_emit_launch, parfor_lowering.call_parallel_gufunc)


def call_python(python: Any, function: object, arguments: Sequence[Any]) -> Any:
    """Emit a call of a picklable function, with the GIL held. It takes over the references to `arguments`.

    Gives a new reference, or null with an exception set.
    """
    builder = python.builder
    result = cgutils.alloca_once_value(builder, python.get_null_object())
    callee = python.unserialize(python.serialize_object(function))
    with cgutils.if_likely(builder, cgutils.is_not_null(builder, callee)):
        builder.store(python.call_function_objargs(callee, arguments), result)
    for reference in (callee, *arguments):
        python.decref(reference)
    return builder.load(result)


class _CollectingErrors(CPUCallConv):  # type: ignore[misc]
    """Emits the error path of the function that the workers run. Its last argument points to the slot."""

    def raise_error(self, builder: Any, python: Any, status: Any) -> None:
        with builder.if_then(status.is_user_exc):
            python.decref(call_python(python, announce_collection, []))
        super().raise_error(builder, python, status)
        # The GIL is held, so no other worker can come between the test and the store.
        slot = _fields(builder, builder.bitcast(builder.function.args[-1], python.pyobj.as_pointer()))
        with builder.if_else(cgutils.is_null(builder, builder.load(slot[0]))) as (first, later):
            with first:
                python.err_fetch(*slot)
            with later:
                python.err_clear()


def _emit_launch(emit_plain_launch: Any, lowerer: Any, body: Any, *others: Any) -> None:
    # By now the functions that the loop's body calls, however deeply, are linked into its library.
    if ENTRY_VARIABLE not in body.library.get_llvm_str():
        emit_plain_launch(lowerer, body, *others)
        return
    context, builder = lowerer.context, lowerer.builder
    python = context.get_python_api(builder)
    slot = _fields(builder, cgutils.alloca_once(builder, python.pyobj, 3))
    for field in slot:
        builder.store(python.get_null_object(), field)
    address = builder.bitcast(slot[0], cgutils.voidptr_t)

    # numba builds the workers' function with the calling convention of this context, which cannot be set.
    collecting = copy(body.target_context)
    collecting.__class__ = type("Context", (type(collecting),), {"call_conv": property(_CollectingErrors)})
    emit_plain_launch(lowerer, body._replace(target_context=collecting), *others)
    # Every threading layer hands the launch's last argument to the workers, and numba leaves it null.
    calls = [
        each for block in builder.function.blocks for each in block.instructions if each.opname == "call"
    ]
    [launch] = [call for call in calls if getattr(call.callee, "name", "").endswith(body.fndesc.mangled_name)]
    launch.replace_usage(launch.args[-1], address)

    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.load(slot[0]))):
        gil = python.gil_ensure()
        normalize = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [field.type for field in slot])
        builder.call(
            cgutils.get_or_insert_function(builder.module, normalize, "PyErr_NormalizeException"), slot
        )
        kind, error, traceback = map(builder.load, slot)
        for reference in (kind, traceback, call_python(python, postpone, [error])):
            python.decref(reference)
        python.gil_release(gil)
        context.call_conv.return_user_exc(builder, PendingError, ())


def _fields(builder: Any, slot: Any) -> list[Any]:
    """Pointers to the type, the value and the traceback of the error in a slot."""
    return [builder.gep(slot, [cgutils.intp_t(k)]) for k in range(3)]
