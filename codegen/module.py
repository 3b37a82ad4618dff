"""A lowered function as a module of LLVM IR, with two C entries:

    int SYMBOL(buffers and scalars in parameter order..., int64_t sizes...);
    int SYMBOL_detail(the same..., int64_t details[MAX_DETAILS]);

Both return 0, or one more than an index into `Module.failures`. The second also stores the integers that
the failure's message shows. A bool is passed as a uint8_t, and a float16 as its bits in a uint16_t.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from jittir.codegen.builder import Builder
from jittir.codegen.exits import Exits
from jittir.codegen.failure import MAX_DETAILS, Failure
from jittir.codegen.indices import OVERFLOW_MESSAGE
from jittir.codegen.numbering import Numbering
from jittir.codegen.overflow import OverflowCheck
from jittir.codegen.polling import PollPlan, Polls
from jittir.codegen.ssa import POINTER, Value
from jittir.codegen.statements import Statements
from jittir.codegen.target import Target
from jittir.codegen.tasks import Frame, Tasks
from jittir.errors import CompileError
from jittir.ir.buffer import Buffer
from jittir.ir.dtype import FLOAT64, INT64, DType
from jittir.ir.expr import Load
from jittir.ir.func import Param, PrimFunc
from jittir.ir.index import IndexVar, Product
from jittir.ir.node import NOTHING, Trait
from jittir.ir.stmt import Allocate, For, If, Stmt, Store, While, statements_of
from jittir.ir.traverse import walk, walk_statements
from jittir.options import Options
from jittir.support.stack import deep_recursion

_CALLED_BY_LLVM = re.compile(r"mem(cpy|move|set)|(floor|ceil|trunc|round|rint|sqrt)f?")
_PERIODS_UNNOTICED = 16
"""A kernel that is known to end within so many periods between polls has no code for them."""


@dataclass(frozen=True, slots=True)
class Module:
    text: str
    symbol: str
    failures: tuple[Failure, ...]
    worth_optimizing: bool = True
    """False if LLVM's optimiser can be skipped, because its back end alone gives full speed."""
    tasks: tuple[str, ...] = ()
    """The internal functions that parallel loops became. With any, the module imports the thread pool."""
    is_glue: bool = False
    """Whether it only tests and calls, so that the back end's own optimisations are a waste of time too."""


@deep_recursion()
def generate(
    func: PrimFunc, target: Target, options: Options, symbol: str = "kernel", *, polls: bool = False
) -> Module:
    """`polls` is for code that runs inside Python, where a long call has to look out for Ctrl-C."""
    if not (symbol.isascii() and symbol.isidentifier()):
        raise CompileError(f"the symbol {symbol!r} is not a C identifier")
    builder = Builder()
    arguments = [builder.register(_passed_as(param), param.name) for param in func.params]
    arguments += [builder.register(INT64, size.name) for size in func.sizes]
    details = builder.register(POINTER, "details")
    tasks = Tasks(symbol, target, options)
    failures = _emit_body(func, builder, arguments, details, tasks, target, options, polls)
    if symbol in builder.declarations or _CALLED_BY_LLVM.fullmatch(symbol):
        raise CompileError(f"the symbol {symbol!r} is taken by a C library function that kernels call")

    plain = [str(argument) for argument in arguments]
    disjoint = "ptr " if options.overlapping else "ptr noalias "
    annotated = [disjoint + value.ref if value.dtype == POINTER else str(value) for value in arguments]
    text = f"""\
target triple = "{target.triple}"

define dso_local i32 @{symbol}({", ".join(plain)}) #0 {{
entry:
  {details.ref} = alloca [{MAX_DETAILS} x i64]
  %code = call i32 @{symbol}_detail({", ".join([*plain, str(details)])})
  ret i32 %code
}}

define dso_local i32 @{symbol}_detail({", ".join([*annotated, f"ptr noalias {details.ref}"])}) noinline #0 {{
{builder.text()}
}}

attributes #0 = {{ {_attributes(target)} }}
"""
    text = "\n".join([text, *builder.declarations.values(), ""])
    optimizes = options.tuning.optimize_straight_loops or is_worth_optimizing(func.body)
    return Module(text, symbol, failures, optimizes, tuple(tasks.names))


def _passed_as(param: Param) -> DType:
    if isinstance(param, Buffer):
        return POINTER
    if isinstance(param, IndexVar):
        return param.declared
    if param.dtype.lanes > 1 or param.dtype.bits not in (8, 16, 32, 64):
        raise CompileError(f"parameter {param.name} has type {param.dtype}, which C cannot pass as a scalar")
    return DType("uint", 8) if param.dtype.kind == "bool" else param.dtype


def _attributes(target: Target) -> str:
    vector_bits = 8 * target.machine.vector_bytes
    # On Windows, LLVM would read "inline-asm" as the name of a function. It probes the stack there anyway.
    probe = "" if target.is_windows else '"probe-stack"="inline-asm" '
    return (
        # "no-builtins" stops LLVM from turning loops into memcpy, and from folding libm calls inexactly.
        f'nounwind "no-builtins" {probe}"tune-cpu"="{target.cpu}" '
        f'"min-legal-vector-width"="{vector_bits}" "prefer-vector-width"="{vector_bits}"'
    )


def _emit_body(
    func: PrimFunc,
    builder: Builder,
    arguments: list[Value],
    details: Value,
    tasks: Tasks,
    target: Target,
    options: Options,
    polls: bool,
) -> tuple[Failure, ...]:
    storages = frozenset(buffer.storage for buffer in func.buffers)
    known = Numbering(builder, may_alias=storages if options.overlapping else NOTHING)
    integers: dict[IndexVar, Value] = {}
    for param, argument in zip((*func.params, *func.sizes), arguments, strict=True):
        if isinstance(param, Buffer):
            known.bind(param.storage, argument)
        elif isinstance(param, IndexVar):
            integers[param] = argument
            known.bind(param, argument.resized(INT64))
        else:
            known.bind(param, argument.ne(0) if param.dtype.kind == "bool" else argument)

    exits = Exits(builder, details)
    overflow = OverflowCheck(integers, NOTHING.union(func.sizes, *[buffer.free for buffer in func.buffers]))
    frame = Frame(builder, known, exits, overflow, target, options)
    plan = PollPlan(func.body, tasks.work, options.tuning) if polls else None
    if plan and not plan.is_short(func.body, periods=_PERIODS_UNNOTICED):
        frame.polls = Polls(builder, exits, plan)
    Statements(frame, tasks).emit(func.body)
    code = exits.gather()
    frame.memory.fence()
    builder.terminate(f"ret {code}")

    # Only now is it known what the check has to cover.
    if overflow.is_needed:
        with builder.prologue() as start:
            refuse = builder.block("overflow")
            builder.branch(overflow.passes(builder.constant(FLOAT64, 0)), start, refuse, sure=True)
            builder.enter(refuse)
            builder.terminate(f"ret {exits.code(Failure('OverflowError', (OVERFLOW_MESSAGE,)))}")
    return exits.failures


def is_worth_optimizing(body: Stmt) -> bool:
    """Whether a function is worth LLVM's optimiser, which adds about 40% to the time that LLVM takes.

    The code generator alone strength-reduces addresses and hoists arithmetic, and that brings straight copy,
    map and stencil loops to full speed. It does not keep memory in registers, move a load or a trap out of a
    loop, or thread jumps. Where those apply, the optimiser measured 1.2 to 4.5 times faster.
    """
    for stmt in walk_statements(body):
        if isinstance(stmt, Allocate | While):
            return True
        if isinstance(stmt, For) and not stmt.body.traits & Trait.LOOP and not _is_straight(stmt):
            return True
        if isinstance(stmt, For) and _branches_between_symbolic_rows(stmt):
            return True
    return False


def _branches_between_symbolic_rows(loop: For) -> bool:
    """The code generator then leaves address multiplications in the loop, which slows short rows."""
    branches = any(isinstance(stmt, If) and stmt.traits & Trait.LOOP for stmt in statements_of(loop.body))
    return branches and any(isinstance(node, Product) for node in walk(loop.body))


def _is_straight(loop: For) -> bool:
    """Whether the loop has no test or trap, and each of its accesses moves with it."""
    if loop.body.traits & (Trait.TEST | Trait.TRAP):
        return False
    accesses = [node for node in walk(loop.body) if isinstance(node, Load | Store)]
    return all(any(loop.var in index.free for index in access.indices) for access in accesses)
