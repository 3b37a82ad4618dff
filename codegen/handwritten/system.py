"""Threads, locks and a clock, as the same LLVM functions over POSIX and over Windows.

A mutex and a condition variable each take 64 zeroed bytes. Neither is ever destroyed.
"""

from __future__ import annotations

from string import Template

from jittir.codegen.target import Target

_STACK_BYTES = 8 << 20

ATTRIBUTES = "attributes #0 = { nounwind noinline optnone }"
"""For a module that holds these functions. Little time is spent in them, and they compile faster so."""


def clock_ir(target: Target) -> str:
    """Defines `i64 @system.nanoseconds()`, which may jump when the time of day is set."""
    return _WINDOWS_CLOCK if target.is_windows else _POSIX_CLOCK


def threads_ir(target: Target) -> str:
    """Defines the other `@system` functions, and the clock."""
    text = Template(_WINDOWS_THREADS if target.is_windows else _POSIX_THREADS)
    return clock_ir(target) + text.substitute(stack_bytes=_STACK_BYTES)


_POSIX_CLOCK = """
; CLOCK_REALTIME is the only clock with the same id on every system, and the one that timed waits use.
define internal i64 @system.nanoseconds() #0 {
  %time = alloca { i64, i64 }
  call i32 @clock_gettime(i32 0, ptr %time)
  %fields = load { i64, i64 }, ptr %time
  %seconds = extractvalue { i64, i64 } %fields, 0
  %fraction = extractvalue { i64, i64 } %fields, 1
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}
declare i32 @clock_gettime(i32, ptr)
"""

_POSIX_THREADS = """
define internal i32 @system.process() #0 {
  %id = call i32 @getpid()
  ret i32 %id
}
define internal i1 @system.start(ptr %function, ptr %argument) #0 {
  %attributes = alloca [128 x i8], align 16
  %thread = alloca ptr
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $stack_bytes)
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %function, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %started = icmp eq i32 %error, 0
  ret i1 %started
}
define internal void @system.prepare(ptr %mutex, ptr %condition) #0 {
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}
define internal void @system.sleep(ptr %condition, ptr %mutex) #0 {
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  ret void
}
define internal void @system.sleep_at_most(ptr %condition, ptr %mutex, i64 %nanoseconds) #0 {
  %time = alloca { i64, i64 }
  %now = call i64 @system.nanoseconds()
  %then = add i64 %now, %nanoseconds
  %seconds = udiv i64 %then, 1000000000
  %fraction = urem i64 %then, 1000000000
  %second_field = getelementptr i64, ptr %time, i64 1
  store i64 %seconds, ptr %time
  store i64 %fraction, ptr %second_field
  call i32 @pthread_cond_timedwait(ptr %condition, ptr %mutex, ptr %time)
  ret void
}
define internal void @system.wake(ptr %condition) #0 {
  call i32 @pthread_cond_signal(ptr %condition)
  ret void
}
define internal void @system.lock(ptr %mutex) #0 {
  call i32 @pthread_mutex_lock(ptr %mutex)
  ret void
}
define internal void @system.unlock(ptr %mutex) #0 {
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}
define internal void @system.yield() #0 {
  call i32 @sched_yield()
  ret void
}
declare i32 @getpid()
declare i32 @sched_yield()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_timedwait(ptr, ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
"""

_WINDOWS_CLOCK = """
; The file time counts steps of 100 ns. The product wraps, which does not change a difference.
define internal i64 @system.nanoseconds() #0 {
  %time = alloca i64
  call void @GetSystemTimePreciseAsFileTime(ptr %time)
  %steps = load i64, ptr %time
  %total = mul i64 %steps, 100
  ret i64 %total
}
declare void @GetSystemTimePreciseAsFileTime(ptr)
"""

_WINDOWS_THREADS = """
define internal i32 @system.process() #0 {
  %id = call i32 @GetCurrentProcessId()
  ret i32 %id
}
; The flag 65536 says to reserve the stack, and not to commit it.
define internal i1 @system.start(ptr %function, ptr %argument) #0 {
entry:
  %thread = call ptr @CreateThread(ptr null, i64 $stack_bytes, ptr %function, ptr %argument, i32 65536,
                                   ptr null)
  %started = icmp ne ptr %thread, null
  br i1 %started, label %close, label %done
close:
  call i32 @CloseHandle(ptr %thread)
  br label %done
done:
  ret i1 %started
}
; Zeroed memory is already an unlocked SRWLOCK and a CONDITION_VARIABLE.
define internal void @system.prepare(ptr %mutex, ptr %condition) #0 {
  ret void
}
define internal void @system.sleep(ptr %condition, ptr %mutex) #0 {
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 -1, i32 0)
  ret void
}
define internal void @system.sleep_at_most(ptr %condition, ptr %mutex, i64 %nanoseconds) #0 {
  %wide = udiv i64 %nanoseconds, 1000000
  %milliseconds = trunc i64 %wide to i32
  call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 %milliseconds, i32 0)
  ret void
}
define internal void @system.wake(ptr %condition) #0 {
  call void @WakeConditionVariable(ptr %condition)
  ret void
}
define internal void @system.lock(ptr %mutex) #0 {
  call void @AcquireSRWLockExclusive(ptr %mutex)
  ret void
}
define internal void @system.unlock(ptr %mutex) #0 {
  call void @ReleaseSRWLockExclusive(ptr %mutex)
  ret void
}
define internal void @system.yield() #0 {
  call i32 @SwitchToThread()
  ret void
}
declare i32 @GetCurrentProcessId()
declare i32 @SwitchToThread()
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeConditionVariable(ptr)
"""
