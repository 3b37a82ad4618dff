"""Counts the conversions that a program still makes, for `explain()`."""

from __future__ import annotations

from collections import Counter

from jittir.passes.layout.program import Move, Program

_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def census(program: Program) -> str:
    """A run of moves counts once: a pack if it leads into computation, an unpack if it leads out."""
    counts: Counter[str] = Counter()
    for position in range(len(program.statements)):
        if not (last := program.move(position)):
            continue
        readers = program.readers(last.target.storage, position)
        is_result = not program.is_temporary(last.target)
        if is_result or not all(program.move(reader) for reader in readers):
            run, is_computed = _run_up_to(position, last, program)
            if any(move.source.shape != move.target.shape for move in run):
                counts["unpack"] += is_computed and (is_result or any(map(_narrows, run)))
                counts["pack"] += not is_result and (not is_computed or any(map(_widens, run)))
    return " and ".join(counted(counts[kind], kind) for kind in ("pack", "unpack")) + " left"


def counted(count: int, noun: str) -> str:
    return f"{_NUMBERS[count] if count < len(_NUMBERS) else count} {noun}{'s' * (count > 1)}"


def _run_up_to(position: int, last: Move, program: Program) -> tuple[list[Move], bool]:
    """The moves, and whether they start from something that the program computed."""
    run = [last]
    while (position := program.last_writer(run[-1].source.storage, position)) >= 0:
        if not (move := program.move(position)):
            break
        run.append(move)
    return run, position >= 0


def _widens(move: Move) -> bool:
    return move.pads or len(move.target.shape) > len(move.source.shape)


def _narrows(move: Move) -> bool:
    return not _widens(move) and move.source.shape != move.target.shape
