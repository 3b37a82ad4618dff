"""The shuffle planner: loads whole vectors, and permutes them into the vectors that a tile wants.

Interleaves, de-interleaves, reversals, padding inside a tile and transposes are all one problem here:
each lane of each wanted vector names an address. The plan is made in chunks of 16 bytes, the width
within which every target shuffles cheaply. Chunks that are made the same way then share wide shuffles.
Where the target can permute whole registers, a second plan takes those as its chunks, and the cheaper wins.

No load reaches outside the span of addresses wanted from its row, so none can fault.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from jittir.cost.machine import CHUNK_BYTES, Machine
from jittir.ir.expr import Cast, Expr, Load, Shuffle
from jittir.ir.index import Index
from jittir.ir.values import broadcast, concatenate, reinterpret, shuffle
from jittir.options import Options
from jittir.passes.vectorize.tile import AddressRow
from jittir.support.bits import ceil_power_of_two, floor_power_of_two


@dataclass(frozen=True, slots=True, eq=False)
class Computed:
    """A vector to pick lanes from, as if it were a row of memory."""

    vector: Expr
    step: int = 1
    """From one value to the next. The lanes between are the upper parts of integers that are truncated."""

    @staticmethod
    def of(vector: Expr, machine: Machine) -> Computed:
        """A permute of whole registers truncates as it goes, at no cost."""
        dtype = vector.dtype
        if isinstance(vector, Cast) and dtype.is_integer and machine.permutes_registers(dtype.itemsize):
            wide = vector.value
            if not isinstance(wide, Index) and wide.dtype.is_integer and wide.dtype.bits == 2 * dtype.bits:
                return Computed(reinterpret(dtype.with_lanes(2 * dtype.lanes), wide), 2)
        return Computed(vector)

    def load(self, offset: int, lanes: int) -> Expr:
        return shuffle([self.vector], range(offset, offset + lanes))


Source: TypeAlias = AddressRow | Computed
Address: TypeAlias = tuple[Source, int]
Wanted: TypeAlias = Sequence[Address | None]
"""An address for each lane, or None where any value will do."""

_Lane: TypeAlias = tuple[int, int]
"""A source's number, and a lane of it."""


def plan(wanted: Sequence[Wanted], itemsize: int, vector_bytes: int, options: Options) -> list[Expr]:
    """An expression for each wanted vector. They share loads and shuffles."""
    if structured := _structured(wanted, itemsize, options.machine.structured_ways):
        return structured
    in_chunks = _plan(wanted, itemsize, vector_bytes, CHUNK_BYTES)
    if not options.machine.permutes_registers(itemsize) or all(isinstance(v, Load) for v in in_chunks):
        return in_chunks
    register_bytes = options.machine.vector_bytes
    in_registers = _plan(wanted, itemsize, vector_bytes, register_bytes)
    computed = {
        address[0].vector
        for each in wanted
        for address in each
        if address and isinstance(address[0], Computed)
    }
    costs = [_instructions(made, computed) for made in (in_chunks, in_registers)]
    # A permute across chunks needs a register for its picks, and takes longer.
    return in_registers if 5 * costs[1] < 4 * costs[0] else in_chunks


def _structured(wanted: Sequence[Wanted], itemsize: int, most_ways: int) -> list[Expr] | None:
    """The single shuffles from which LLVM makes NEON's structured loads and stores, if they suffice."""
    addresses = [address for vector in wanted for address in vector if address]
    if most_ways < 2 or not addresses or len(addresses) < sum(map(len, wanted)):
        return None
    sources, lanes = list(dict.fromkeys(source for source, _ in addresses)), CHUNK_BYTES // itemsize
    if len(wanted) == 1 and 2 <= (ways := len(sources)) <= most_ways and isinstance(sources[0], Computed):
        if addresses == [(source, lane) for lane in range(lanes) for source in sources]:
            picks = [k * lanes + lane for lane in range(lanes) for k in range(ways)]
            return [shuffle([source.load(0, lanes) for source in sources], picks)]
    elif len(sources) == 1 and 2 <= (ways := len(wanted)) <= most_ways and isinstance(sources[0], AddressRow):
        start = min(offset for _, offset in addresses)
        streams = [[address[1] - start for address in vector if address] for vector in wanted]
        if sorted(streams) == [list(range(k, ways * lanes, ways)) for k in range(ways)]:
            return [shuffle([sources[0].load(start, ways * lanes)], picks) for picks in streams]
    return None


def _instructions(vectors: list[Expr], given: set[Expr]) -> int:
    seen, pending, count = set(given), list(vectors), 0
    while pending:
        if (vector := pending.pop()) not in seen:
            seen.add(vector)
            parts = vector.parts if isinstance(vector, Shuffle) else ()
            count += max(len(parts) - 1, 1)
            pending += parts
    return count


def _plan(wanted: Sequence[Wanted], itemsize: int, vector_bytes: int, chunk_bytes: int) -> list[Expr]:
    loads = _Loads(wanted, chunk_bytes // itemsize, chunk_bytes > CHUNK_BYTES)
    whole = [loads.whole(vector) for vector in wanted]
    pending = [vector for vector, done in zip(wanted, whole, strict=True) if done is None]
    chunks = [[vector[k : k + loads.width] for k in range(0, len(vector), loads.width)] for vector in pending]
    made = iter(loads.chunks([chunk for parts in chunks for chunk in parts]))
    joiner = _Joiner(vector_bytes // chunk_bytes)
    joined = iter([joiner.join([next(made) for _ in parts]) for parts in chunks])
    return [done or next(joined) for done in whole]


class _Loads:
    def __init__(self, wanted: Sequence[Wanted], width: int, packs_loads: bool) -> None:
        self.width = width
        self._packs_loads = packs_loads
        offsets: dict[Source, list[int]] = {}
        for vector in wanted:
            for address in vector:
                if address:
                    offsets.setdefault(address[0], []).append(address[1])
        self._spans = {
            row: (0, row.vector.dtype.lanes) if isinstance(row, Computed) else (min(used), max(used) + 1)
            for row, used in offsets.items()
        }

    def whole(self, vector: Wanted) -> Expr | None:
        """The vector as one plain or broadcast load, if it is one."""
        lanes = [(lane, *address) for lane, address in enumerate(vector) if address]
        first, row, offset = lanes[0]
        if isinstance(row, Computed) or any(other is not row for _, other, _ in lanes):
            return None
        low, high = self._spans[row]
        start = offset - first
        if all(at - lane == start for lane, _, at in lanes) and low <= start <= high - len(vector):
            return row.load(start, len(vector))
        return broadcast(row.load(offset, 1), len(vector)) if all(at == offset for *_, at in lanes) else None

    def chunks(self, chunks: list[Wanted]) -> list[Expr]:
        alone = [self._from_one_load(chunk) if any(chunk) else None for chunk in chunks]
        rest = [chunk for chunk, done in zip(chunks, alone, strict=True) if done is None and any(chunk)]
        sources, lanes = self._windows([address for chunk in rest for address in chunk if address])
        made = iter(
            _permute(
                [[address and lanes[address] for address in chunk] for chunk in rest], sources, self.width
            )
        )
        results = [
            done or (next(made) if any(chunk) else None) for chunk, done in zip(chunks, alone, strict=True)
        ]
        some = next((result for result in results if result), None)
        # A chunk with no wanted lane may hold anything.
        return [
            result or Shuffle((some,), (-1,) * len(chunk))
            for chunk, result in zip(chunks, results, strict=True)
            if some
        ]

    def _from_one_load(self, chunk: Wanted) -> Expr | None:
        if whole := self.whole(chunk):
            return whole
        used = [address for address in chunk if address]
        row, low, high = used[0][0], min(at for _, at in used), max(at for _, at in used)
        start, width = self._window(row, low)
        if high >= start + width or any(other is not row for other, _ in used):
            return None
        return shuffle([row.load(start, width)], [address[1] - start if address else -1 for address in chunk])

    def _window(self, row: Source, offset: int) -> tuple[int, int]:
        """The start and width of the widest load that has `offset` as early in it as the span allows."""
        low, high = self._spans[row]
        width = min(self.width, floor_power_of_two(high - low))
        # Memory can be read from anywhere for free, but a register only in whole chunks.
        start = offset if isinstance(row, AddressRow) else offset - offset % width
        return min(start, high - width), width

    def _windows(self, addresses: list[Address]) -> tuple[list[Expr], dict[Address, _Lane]]:
        """Few loads that cover `addresses`, and the lane in which each address is found."""
        by_row: dict[Source, set[int]] = {}
        for row, offset in addresses:
            by_row.setdefault(row, set()).add(offset)
        sources: list[Expr] = []
        lanes: dict[Address, _Lane] = {}
        for row, offsets in by_row.items():
            for offset in sorted(offsets):
                if (row, offset) not in lanes:
                    start, width = self._window(row, offset)
                    covered = [at for at in range(offset, start + width) if at in offsets]
                    if len(covered) == 1:
                        start, width = offset, 1
                    elif self._packs_loads and isinstance(row, AddressRow):
                        width = min(width, ceil_power_of_two(covered[-1] + 1 - start))
                    lanes.update({(row, at): (len(sources), at - start) for at in covered})
                    sources.append(row.load(start, width))
        return self._packed(sources, lanes) if self._packs_loads else (sources, lanes)

    def _packed(
        self, sources: list[Expr], lanes: dict[Address, _Lane]
    ) -> tuple[list[Expr], dict[Address, _Lane]]:
        """Narrow loads side by side in full chunks, so that each permute that follows does more."""
        groups: list[list[Expr]] = []
        places: list[_Lane] = []
        for source in sources:
            count = source.dtype.lanes
            if not groups or groups[-1][0].dtype.lanes != count or len(groups[-1]) * count == self.width:
                groups.append([])
            places.append((len(groups) - 1, len(groups[-1]) * count))
            groups[-1].append(source)
        moved = {address: (places[k][0], places[k][1] + lane) for address, (k, lane) in lanes.items()}
        return [concatenate(group) for group in groups], moved


def _permute(wanted: list[list[_Lane | None]], sources: list[Expr], width: int) -> list[Expr]:
    """Make each wanted chunk in rounds of two-input shuffles.

    A chunk that draws on more than two sources is made from two halves, each drawing on half of them.
    Halves with the same sources share a chunk of the round before. For a square transpose, that is
    the usual network of n log n shuffles.
    """
    earlier: list[list[_Lane | None]] = []
    filling: dict[tuple[int, ...], int] = {}
    recipes: list[list[_Lane | None]] = []
    for chunk in wanted:
        used = sorted({lane[0] for lane in chunk if lane})
        if len(used) <= 2 or all(sources[source].dtype.lanes == 1 for source in used):
            recipes.append(chunk)
            continue
        middle = floor_power_of_two(len(used) - 1)
        moved: dict[_Lane, _Lane] = {}
        for half in (tuple(used[:middle]), tuple(used[middle:])):
            needed = list(dict.fromkeys([lane for lane in chunk if lane and lane[0] in half]))
            if len(half) == 1:
                moved.update({lane: lane for lane in needed})
                continue
            if half not in filling or len(earlier[filling[half]]) + len(needed) > width:
                filling[half] = len(earlier)
                earlier.append([])
            shared = earlier[filling[half]]
            moved.update(
                {lane: (len(sources) + filling[half], len(shared) + k) for k, lane in enumerate(needed)}
            )
            shared += needed
        recipes.append([lane and moved[lane] for lane in chunk])
    if earlier:
        sources = sources + _permute(
            [chunk + [None] * (width - len(chunk)) for chunk in earlier], sources, width
        )
    return [_pick(recipe, sources) for recipe in recipes]


def _pick(lanes: list[_Lane | None], sources: list[Expr]) -> Expr:
    starts, total = {}, 0
    for source in sorted({lane[0] for lane in lanes if lane}):
        starts[source] = total
        total += sources[source].dtype.lanes
    return shuffle(
        [sources[source] for source in starts], [starts[lane[0]] + lane[1] if lane else -1 for lane in lanes]
    )


class _Joiner:
    """Joins chunks into a vector, as near to the loads as it can, so that one shuffle serves them all."""

    def __init__(self, chunks_in_a_register: int) -> None:
        self._count = max(chunks_in_a_register, 1)
        self._done: dict[tuple[Expr, ...], Expr] = {}

    def join(self, chunks: list[Expr]) -> Expr:
        return concatenate(
            [self._joined(tuple(chunks[k : k + self._count])) for k in range(0, len(chunks), self._count)]
        )

    def _joined(self, chunks: tuple[Expr, ...]) -> Expr:
        if (result := self._done.get(chunks)) is None:
            result = self._done[chunks] = (
                self._wide_shuffle(chunks) or _wide_load(chunks) or concatenate(chunks)
            )
        return result

    def _wide_shuffle(self, chunks: tuple[Expr, ...]) -> Expr | None:
        shuffles = [chunk for chunk in chunks if isinstance(chunk, Shuffle)]
        width = chunks[0].dtype.lanes
        if len(chunks) < 2 or len(shuffles) < len(chunks):
            return None
        # Only a shuffle of bytes can treat each chunk differently at no cost.
        is_regular = chunks[0].dtype.itemsize == 1 or len({s.picks for s in shuffles}) == 1
        if not is_regular or len({(len(s.parts), len(s.picks)) for s in shuffles}) > 1:
            return None
        if any(part.dtype.lanes != width for s in shuffles for part in s.parts):
            return None
        parts = [self._joined(column) for column in zip(*[s.parts for s in shuffles], strict=True)]
        picks = [
            pick if pick < 0 else (pick // width * len(chunks) + k) * width + pick % width
            for k, chunk in enumerate(shuffles)
            for pick in chunk.picks
        ]
        return shuffle(parts, picks)


def _wide_load(chunks: tuple[Expr, ...]) -> Expr | None:
    first = chunks[0]
    if not isinstance(first, Load) or first.lanes == 1:
        return None
    for k, chunk in enumerate(chunks):
        if chunk != Load(
            first.buffer, (*first.indices[:-1], first.indices[-1] + k * first.lanes), first.lanes
        ):
            return None
    return Load(first.buffer, first.indices, first.lanes * len(chunks))
