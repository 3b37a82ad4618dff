"""Evaluates both sides of a test that only the kernel can decide, inside a loop of the kernel.

Each side starts from the same instruction with a copy of the frame, and runs to the *join*: the start of the
first statement that every path reaches. There the variables are merged, and the frame goes on as one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

from jittir.dispatch.evaluator.instructions import NULL, Deferred, Instruction, decode
from jittir.dispatch.evaluator.snapshots import Snapshot
from jittir.errors import TraceError
from jittir.ir.expr import Expr
from jittir.limits import MAX_BRANCHES, MAX_NESTED_BRANCHES
from jittir.trace.branches import Branch, Either

if TYPE_CHECKING:
    from jittir.dispatch.evaluator.frame import Frame

_TESTS = ("COMPARE_OP", "POP_JUMP_IF", "JUMP_IF", "TO_BOOL", "UNARY_NOT")
"""Instructions that have no effects, so that each side can start them again."""
_RETURNS = ("RETURN_VALUE", "RETURN_CONST")
_RAISES = ("RAISE_VARARGS", "RERAISE")
_STATEMENT_ENDS = (
    *("STORE_FAST", "STORE_FAST_STORE_FAST", "STORE_SUBSCR", "STORE_SLICE", "STORE_DEREF", "STORE_ATTR"),
    *("POP", "JUMP", *_RETURNS, *_RAISES),
)


class _State(NamedTuple):
    variables: list[Any]
    stack: list[Any]


def execute(frame: Frame, instruction: Instruction) -> bool:
    """Executes an instruction, and both sides of any branch that it leads to. Whether the frame returns."""
    start, stack = frame.position - 1, list(frame.stack)
    try:
        if getattr(frame, instruction.name)(instruction):
            return True
    except TraceError as error:
        condition = getattr(error, "condition", None)
        if condition is None or not _can_repeat(instruction, stack):
            raise
        return _fork(frame, condition, start, (stack, stack))
    return _holds_either(frame) and _fork_on_cases(frame)


def _holds_either(frame: Frame) -> bool:
    return any(type(each) is Either for each in frame.stack)


def _can_repeat(instruction: Instruction, stack: list[Any]) -> bool:
    if instruction.name != "CALL":
        return instruction.name.startswith(_TESTS)
    callee, *args = [each for each in stack[-instruction.arg - 2 :] if each is not NULL]
    return callee is bool or ((callee is min or callee is max) and len(args) > 1)


def _fork_on_cases(frame: Frame) -> bool:
    position = next(k for k, each in enumerate(frame.stack) if type(each) is Either)
    either, stacks = frame.stack[position], (list(frame.stack), list(frame.stack))
    condition, stacks[0][position] = either.cases[0]
    stacks[1][position] = either.without_first()
    return _fork(frame, condition, frame.position, stacks)


def _fork(frame: Frame, condition: Expr, start: int, stacks: Sequence[list[Any]]) -> bool:
    run, loop = frame.run, frame.run.loops[-1]
    run.forks += 1
    if run.forks > MAX_BRANCHES or len(run.branches) >= MAX_NESTED_BRANCHES:
        raise loop.scope.unroll("it has too many branches")
    join, variables = _joins(frame.code)[start], frame.variables
    if join is None:
        raise loop.scope.unroll("it raises an exception")
    branch, states = Branch(loop.turns.program, condition), {}
    frame.stack = stacks[0] + stacks[1]
    run.branches.append(snapshot := Snapshot(run))
    for side, stack in enumerate(stacks):
        frame.position, frame.variables, frame.stack = start, list(variables), list(stack)
        with branch.side(side):
            if _run_side(frame, start, join):
                states[side] = _State(frame.variables, frame.stack)
            else:
                branch.give_up()
    run.branches.pop()
    if snapshot.has_changed() or not states:
        raise loop.scope.unroll("one of its branches changes a Python object")
    branch.close()
    frame.position = join
    if join == len(frame.instructions):
        frame.stack = [_loaded(_merged(branch, {side: state.stack[-1] for side, state in states.items()}))]
        return True
    merged = _all_merged(branch, {side: state.variables for side, state in states.items()})
    is_changed = [
        any(state.variables[k] is not old for state in states.values()) for k, old in enumerate(variables)
    ]
    frame.variables = [merged[k] if is_changed[k] else old for k, old in enumerate(variables)]
    frame.stack = list(
        map(_loaded, _all_merged(branch, {side: state.stack for side, state in states.items()}))
    )
    if _holds_either(frame):
        raise loop.scope.unroll("the type of a value depends on a branch")
    return False


def _run_side(frame: Frame, start: int, join: int) -> bool:
    """False if the side ends by raising an exception."""
    scope = frame.run.loops[-1].scope
    try:
        if _holds_either(frame):
            _fork_on_cases(frame)
        while frame.position != join:
            name = frame.instructions[frame.position].name
            if _joins(frame.code)[frame.position] is None:
                return False
            if name == "YIELD_VALUE" or (name == "FOR_ITER" and frame.position < start):
                raise scope.unroll("one of its branches ends a loop early")
            if frame.step():
                break
    except Exception as error:
        # A handler must not get it, since the exception belongs to only one side.
        raise error if isinstance(error, TraceError) else scope.unroll(f"a branch raises {error!r}") from None
    return True


def _all_merged(branch: Branch, lists: dict[int, list[Any]]) -> list[Any]:
    return [
        _merged(branch, dict(zip(lists, each, strict=True))) for each in zip(*lists.values(), strict=True)
    ]


def _merged(branch: Branch, values: dict[int, Any]) -> Any:
    if len(values) == 2 and values[0] is values[1]:
        return values[0]
    getters: dict[int, Callable[[], Any]] = {side: partial(_loaded, each) for side, each in values.items()}
    return Deferred(cache(partial(branch.merged, getters)), list(values.values()))


def _loaded(value: Any) -> Any:
    return value.load() if type(value) is Deferred else value


@lru_cache(maxsize=256)
def _joins(code: CodeType) -> list[int | None]:
    """For each instruction, the nearest start of a statement that postdominates it, or the code's end.

    None for an instruction that can only lead to a `raise`.
    """
    instructions = decode(code)
    end = len(instructions)
    successors = [_successors(each, position, end) for position, each in enumerate(instructions)]
    # Sets of positions, as bits. A path that raises reaches everything, and so does not count.
    everything = (4 << end) - 1
    after = [everything] * end + [1 << end]
    is_settled = False
    while not is_settled:
        is_settled = True
        for position in reversed(range(end)):
            common = everything
            for successor in successors[position]:
                common &= after[successor]
            is_settled &= after[position] == common | 1 << position
            after[position] = common | 1 << position
    loop_heads = {
        target for position, targets in enumerate(successors) for target in targets if target <= position
    }
    starts = {
        end,
        *loop_heads,
        *[k + 1 for k, each in enumerate(instructions) if each.name in _STATEMENT_ENDS],
    }
    nearest_first = sorted(starts, key=lambda position: -after[position].bit_count())

    def join(position: int) -> int | None:
        later = (k for k in nearest_first if k != position and after[position] >> k & 1)
        return None if after[position] == everything else next(later)

    return list(map(join, range(end)))


def _successors(instruction: Instruction, position: int, end: int) -> list[int]:
    name = instruction.name
    if name in _RETURNS or name in _RAISES:
        return [end] * (name in _RETURNS)
    if name == "JUMP":
        return [instruction.value]
    may_jump = name.startswith(("POP_JUMP_IF", "JUMP_IF", "FOR_ITER", "SEND"))
    return [position + 1, instruction.value] if may_jump else [position + 1]
