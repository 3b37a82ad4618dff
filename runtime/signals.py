"""The poll that long kernels call (see `codegen/polling.py`). It runs Python's signal handlers.

It is LLVM IR and not a ctypes callback: a worker must not wait for the GIL, which the caller may hold.
"""

from __future__ import annotations

import ctypes
import threading

from jittir.codegen.handwritten.system import ATTRIBUTES, clock_ir
from jittir.codegen.polling import POLL_SYMBOL
from jittir.codegen.target import Target
from jittir.support.forking import in_every_child

_NANOSECONDS_BETWEEN_CHECKS = 100_000_000
"""Taking the GIL from a busy thread costs 5 ms."""

_main_thread = ctypes.c_ulong(threading.main_thread().ident or 0)
_raised = (ctypes.c_void_p * 3)()
"""The type, value and traceback of what a handler raised. Only the main thread runs handlers."""


def poll_ir(target: Target) -> str:
    ident = f"i{8 * ctypes.sizeof(_main_thread)}"
    return f"""\
target triple = "{target.triple}"
@checked = internal global i64 0
@main_thread = external global {ident}
@raised = external global [3 x ptr]

define void @{POLL_SYMBOL}(ptr %stop) #0 {{
entry:
  %thread = call {ident} @PyThread_get_thread_ident()
  %main = load {ident}, ptr @main_thread
  %is_main = icmp eq {ident} %thread, %main
  %stopped = load atomic i64, ptr %stop monotonic, align 8
  %goes_on = icmp eq i64 %stopped, 0
  %may_check = and i1 %is_main, %goes_on
  br i1 %may_check, label %read_clock, label %done
read_clock:
  %now = call i64 @system.nanoseconds()
  %then = load i64, ptr @checked
  %since = sub i64 %now, %then
  %is_due = icmp uge i64 %since, {_NANOSECONDS_BETWEEN_CHECKS}
  br i1 %is_due, label %check, label %done
check:
  store i64 %now, ptr @checked
  %gil = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  %is_quiet = icmp eq i32 %status, 0
  br i1 %is_quiet, label %release, label %keep_error
keep_error:
  %value = getelementptr ptr, ptr @raised, i64 1
  %traceback = getelementptr ptr, ptr @raised, i64 2
  call void @PyErr_Fetch(ptr @raised, ptr %value, ptr %traceback)
  store atomic i64 1, ptr %stop monotonic, align 8
  br label %release
release:
  call void @PyGILState_Release(i32 %gil)
  br label %done
done:
  ret void
}}
declare {ident} @PyThread_get_thread_ident()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
{clock_ir(target)}
{ATTRIBUTES}
"""


def poll_imports() -> dict[str, int]:
    return {"main_thread": ctypes.addressof(_main_thread), "raised": ctypes.addressof(_raised)}


def raise_from_handler() -> None:
    """Raises the exception that stopped this thread's last call, if there is one."""
    if _raised[0] and threading.get_ident() == _main_thread.value:
        error, _raised[:] = _raised[:], [None] * 3
        ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3)(("PyErr_Restore", ctypes.pythonapi))(*error)


def _become_main_thread() -> None:
    _main_thread.value = threading.get_ident()


in_every_child(_become_main_thread)
