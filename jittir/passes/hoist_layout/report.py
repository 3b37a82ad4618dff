"""Counts the conversions that a program still makes, for `explain()`."""

from __future__ import annotations

from collections import Counter

from jittir.passes.hoist_layout.program import Move, StatementList

_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def conversions_left(program: StatementList) -> str:
    """A run of moves counts once: a pack if it leads into computation, an unpack if it leads out.

    Only one input of a computation counts as a pack. The others, such as weights, are "packed operands".
    """
    counts: Counter[str] = Counter()
    fed: set[int] = set()
    inputs: list[list[int]] = []
    for position in range(len(program.statements)):
        if not (last := program.move(position)):
            fed.update(_consumers(position, program))
            continue
        readers = program.readers(last.target.storage, position)
        is_result = not program.is_temporary(last.target)
        if not is_result and all(program.move(reader) for reader in readers):
            continue
        run, is_computed = _run_up_to(position, last, program)
        fed.update(readers if is_computed else [])
        if all(move.source.shape == move.target.shape for move in run):
            continue
        if is_computed:
            counts["unpack"] += is_result or any(map(_narrows, run))
            counts["pack"] += not is_result and any(map(_widens, run))
        elif not is_result:
            inputs.append(readers)
    for readers in inputs:
        counts["operand" if fed.issuperset(readers) else "pack"] += 1
        fed.update(readers)
    text = f"{counted(counts['pack'], 'pack')} and {counted(counts['unpack'], 'unpack')} left"
    return f"{text}, besides {counted(counts['operand'], 'packed operand')}" if counts["operand"] else text


def counted(count: int, noun: str) -> str:
    return f"{_NUMBERS[count] if count < len(_NUMBERS) else count} {noun}{'s' * (count > 1)}"


def _consumers(position: int, program: StatementList) -> list[int]:
    """The statements that read what this one writes, other than to go on updating it."""
    written = program.statements[position].writes
    readers = [reader for storage in written for reader in program.readers(storage, position)]
    return [reader for reader in readers if written.isdisjoint(program.statements[reader].writes)]


def _run_up_to(position: int, last: Move, program: StatementList) -> tuple[list[Move], bool]:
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
