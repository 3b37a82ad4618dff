"""The thread pool, as LLVM IR over `system.py`. Kernels reach it through one function:

    int POOL_SYMBOL(Task *task, void **context, int64_t trips, int64_t threads, int64_t *details,
                    void (*poll)(int64_t *), int64_t *stop);
    int task(int64_t first, int64_t last, int64_t *details, void **context, context[0], ..., context[5]);

It calls `task` on ranges that cover [0, trips) and returns the code of the lowest range that failed.
While the caller has to wait for others, it calls `poll(stop)` now and then, unless that is null.

- The range is cut into chunks, and each thread has a queue of them. The caller is thread 0. A queue starts
  with the same chunks in every call, so its thread finds that data in its own cache.
- A thread whose queue is empty steals from the far end of the others. So the caller waits only for chunks
  that are running, and never for a worker to wake up.
- A thread reads the job only while it holds a chunk. The job cannot be replaced until that chunk is done.
- One job runs at a time. A caller that finds the pool busy, such as a task, runs its whole range itself.
- The lock and the workers are stamped with a process id, so the child of a fork starts afresh.
"""

from __future__ import annotations

from typing import Literal

from jittir.codegen.failure import MAX_DETAILS
from jittir.codegen.handwritten.pool_text import POOL
from jittir.codegen.handwritten.system import ATTRIBUTES, threads_ir
from jittir.codegen.target import Target

POOL_SYMBOL = "jittir_parallel_for"

MAX_THREADS = 64
"""More threads would not help: memory bandwidth is saturated long before this."""

TASK_POINTERS = 6
"""How many words of the context a task also gets as arguments. Only arguments can be marked `noalias`."""

_CHUNKS_PER_THREAD = 16
_SPIN_NANOSECONDS = 5_000
_AWAKE_NANOSECONDS = 100_000
"""A waiting thread spins for the first of these times, yields its CPU until the second, and then sleeps."""
_NAP_NANOSECONDS = 50_000_000


def pool_ir(target: Target, linkage: Literal["", "internal", "linkonce_odr", "weak_odr"] = "") -> str:
    """The text of a whole module. Only POOL_SYMBOL is visible outside it, with the linkage given."""
    words = range(TASK_POINTERS)
    return POOL.substitute(
        _MACHINE_PARTS.get(target.architecture, _PORTABLE_PARTS),
        triple=target.triple,
        entry=POOL_SYMBOL,
        linkage=linkage,
        max_threads=MAX_THREADS,
        chunks_per_thread=_CHUNKS_PER_THREAD,
        spin_nanoseconds=_SPIN_NANOSECONDS,
        awake_nanoseconds=_AWAKE_NANOSECONDS,
        nap_nanoseconds=_NAP_NANOSECONDS,
        system=threads_ir(target),
        attributes=ATTRIBUTES,
        details=f"[{MAX_DETAILS} x i64]",
        load_pointers="\n  ".join(
            f"%at{k} = getelementptr ptr, ptr %context, i64 {k}\n  %p{k} = load ptr, ptr %at{k}"
            for k in words
        ),
        pointers=", ".join(f"ptr %p{k}" for k in words),
    )


# Workers take on the caller's rounding and flush-to-zero modes, or results would vary with the count.
_PORTABLE_PARTS = dict.fromkeys(["declarations", "pause", "fence", "save_float_mode", "use_float_mode"], "")
_MACHINE_PARTS = {
    "x86_64": {
        "declarations": "declare void @llvm.x86.sse2.pause()\ndeclare void @llvm.x86.sse.sfence()\n"
        "declare void @llvm.x86.sse.stmxcsr(ptr)\ndeclare void @llvm.x86.sse.ldmxcsr(ptr)",
        "pause": "call void @llvm.x86.sse2.pause()",
        "fence": "call void @llvm.x86.sse.sfence()",
        "save_float_mode": "call void @llvm.x86.sse.stmxcsr(ptr @pool.float_mode)",
        "use_float_mode": "call void @llvm.x86.sse.ldmxcsr(ptr @pool.float_mode)",
    },
    "aarch64": {
        "declarations": "declare void @llvm.aarch64.hint(i32)\n"
        "declare i64 @llvm.aarch64.get.fpcr()\ndeclare void @llvm.aarch64.set.fpcr(i64)",
        "pause": "call void @llvm.aarch64.hint(i32 1)",
        "fence": "",
        "save_float_mode": "%mode = call i64 @llvm.aarch64.get.fpcr()\n"
        "  store i64 %mode, ptr @pool.float_mode",
        "use_float_mode": "%mode = load i64, ptr @pool.float_mode\n"
        "  call void @llvm.aarch64.set.fpcr(i64 %mode)",
    },
}
