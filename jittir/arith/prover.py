"""The prover: it tries to show that a set of inequalities contradicts what is known.

Each atom becomes an unknown, tied to the others by the inequalities that define it. If elimination
finds no contradiction, products are multiplied out, and then choices and disjunctions are split.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from jittir.arith.elimination import Effort, Row, is_infeasible
from jittir.arith.interval import HUGE, Intervals
from jittir.ir.expr import And, Const, Expr, Likely, NonNegative, Or
from jittir.ir.index import Atom, Checked, Choice, FloorDiv, Index, Product, as_index, ceil_div, product
from jittir.ir.logic import extremum, negate
from jittir.ir.node import Name, Trait

MAX_CASES = 96
MAX_PRODUCT_ROWS = 48
"""One proof may split into this many cases, and add this many rows by multiplying out products."""
MAX_RELATED_ROWS = 48


def split_condition(condition: Expr) -> tuple[list[Index], list[Or]]:
    """The inequalities and disjunctions that `condition` implies. Comparisons of data imply none."""
    rows: list[Index] = []
    clauses: list[Or] = []
    pending = [condition]
    while pending:
        match part := pending.pop():
            case NonNegative(index):
                rows.append(index)
            case Likely(inner):
                pending.append(inner)
            case And(operands):
                pending.extend(reversed(operands))
            case Or():
                clauses.append(part)
            case Const(_, value) if not value:
                rows.append(as_index(-1))
    return rows, clauses


def without_quotient(margin: Index, quotient: FloorDiv) -> Index:
    """An equivalent of `margin >= 0` with `x // d >= y` written as `x >= d * y`. The divisor is positive."""
    k = margin.terms[quotient]
    rest = margin - as_index(quotient) * k
    if k > 0:
        return quotient.dividend - ceil_div(-rest, k) * quotient.divisor
    return (rest // -k + 1) * quotient.divisor - 1 - quotient.dividend


class Refutation:
    """One attempt to show that a condition cannot hold, given `rows >= 0` and `clauses`."""

    def __init__(
        self,
        intervals: Intervals,
        rows: Sequence[Index],
        clauses: Sequence[Or],
        is_positive: Callable[[Index], bool],
        effort: Effort,
    ) -> None:
        self._effort = effort
        self._intervals = intervals
        self._rows = rows
        self._clauses = clauses
        self._is_positive = is_positive
        self._definitions: dict[Atom, list[Index]] = {}
        self._cases_left = 1 if effort.is_low else MAX_CASES

    def refutes(self, condition: Expr) -> bool:
        rows, clauses = split_condition(condition)
        rows, self._rows = self._with_cleared_divisors(rows), self._with_cleared_divisors(self._rows)
        names = set(condition.free)
        related = [clause for clause in self._clauses if not names.isdisjoint(clause.free)]
        return self._refutes(rows, clauses + related, frozenset())

    def _with_cleared_divisors(self, rows: Sequence[Index]) -> list[Index]:
        return [*rows, *[cleared for row in rows if (cleared := self._without_divisors(row)) is not row]]

    def _without_divisors(self, row: Index) -> Index:
        """`row` multiplied through by symbolic divisors, which elimination cannot do for itself."""
        while row.traits & Trait.TRAP:
            match [(atom, k) for atom, k in row.terms.items() if atom.traits & Trait.TRAP]:
                case [(FloorDiv(_, divisor) as quotient, 1 | -1)] if self._is_positive(divisor):
                    row = without_quotient(row, quotient)
                case _:
                    break
        return row

    def _refutes(self, rows: list[Index], clauses: list[Or], settled: frozenset[Choice]) -> bool:
        self._cases_left -= 1
        if self._cases_left < 0 or self._effort.is_spent:
            return False
        atoms: dict[Atom, int] = {}
        system = self._with_definitions(rows, atoms)
        choices = [atom for atom in atoms if isinstance(atom, Choice) and atom not in settled]
        asked = set(atoms)
        system += self._with_definitions(self._related(system), atoms)
        has_products = any(isinstance(a, Product) and not asked.isdisjoint((a, *a.factors)) for a in atoms)
        if self._is_infeasible(system, atoms) or (
            has_products and self._is_infeasible_multiplied(system, atoms)
        ):
            return True
        cases: list[tuple[Expr, list[Index]]]
        if choices:
            atom = max(choices, key=lambda atom: atom.depth)
            settled |= {atom}
            sides = (atom.condition, atom.then), (negate(atom.condition), atom.otherwise)
            cases = [(test, [side - as_index(atom), as_index(atom) - side]) for test, side in sides]
        elif clauses:
            cases = [(operand, []) for operand in clauses[0].operands]
            clauses = clauses[1:]
        else:
            return False
        for test, equations in cases:
            more_rows, more_clauses = split_condition(test)
            if not self._refutes(rows + equations + more_rows, more_clauses + clauses, settled):
                return False
        return True

    def _related(self, rows: list[Index]) -> list[Index]:
        """The known rows that share a variable with `rows`, directly or through each other."""
        names: set[Name] = set().union(*[row.free for row in rows])
        related: list[Index] = []
        others = self._rows
        while found := [row for row in others if not names.isdisjoint(row.free)]:
            if len(related) + len(found) > MAX_RELATED_ROWS:
                # Many sizes are tied to one. Elimination would give up on them all, so add no new variable.
                return related + [row for row in found if row.free <= names]
            others = [row for row in others if names.isdisjoint(row.free)]
            names.update(*[row.free for row in found])
            related += found
        return related

    def _with_definitions(self, rows: list[Index], atoms: dict[Atom, int]) -> list[Index]:
        """`rows` and the definitions of their atoms, which are numbered in `atoms`."""
        rows = list(rows)
        for row in rows:
            for atom in row.terms:
                if atom not in atoms:
                    atoms[atom] = len(atoms)
                    if atom.depth:
                        rows += self._definition(atom)
        return rows

    def _definition(self, atom: Atom) -> list[Index]:
        if (rows := self._definitions.get(atom)) is not None:
            return rows
        value = as_index(atom)
        match atom:
            case FloorDiv(dividend, divisor) if self._is_positive(divisor):
                remainder = dividend - value * divisor
                rows = [remainder, divisor - 1 - remainder]
            case Choice(_, then, otherwise) if kind := extremum(atom):
                rows = [value - side if kind == "max" else side - value for side in (then, otherwise)]
            case Checked(index, size):
                rows = [value - index, index - value, size - 1 - value]
            case _:
                rows = []
        self._definitions[atom] = rows
        return rows

    def _is_infeasible(self, system: list[Index], atoms: dict[Atom, int]) -> bool:
        rows: list[Row] = [({atoms[a]: k for a, k in row.terms.items()}, row.constant) for row in system]
        for atom, unknown in atoms.items():
            low, high = self._intervals.of_atom(atom)
            if low > -HUGE:
                rows.append(({unknown: 1}, -low))
            if high < HUGE:
                rows.append(({unknown: -1}, high))
        return is_infeasible(rows, self._effort)

    def _is_infeasible_multiplied(self, system: list[Index], atoms: dict[Atom, int]) -> bool:
        """Try again with rows about one factor of a product multiplied by its other factors."""
        multiplied: dict[Index, None] = {}
        expanded: set[Atom] = set()
        for _ in range(2):
            products = [atom for atom in atoms if isinstance(atom, Product) and atom not in expanded]
            if not products:
                return False
            expanded.update(products)
            rows = (row for atom in products for row in self._rows_for_product(atom, system))
            while len(multiplied) < MAX_PRODUCT_ROWS and (row := next(rows, None)) is not None:
                multiplied[row] = None
            extended = system + self._with_definitions(list(multiplied), atoms)
            if self._is_infeasible(extended, atoms):
                return True
        return False

    def _rows_for_product(self, atom: Product, system: list[Index]) -> Iterator[Index]:
        for position, factor in enumerate(atom.factors):
            self._effort.used += len(atom.factors)
            others = product(atom.factors[:position] + atom.factors[position + 1 :])
            least = self._intervals.of(others)[0]
            if least == -HUGE:
                continue
            low, high = self._intervals.of_atom(factor)
            about = [row for row in system if factor in row.terms and atom not in row.terms]
            about += [as_index(factor) - low] * (low > -HUGE) + [high - as_index(factor)] * (high < 1 << 30)
            yield from (row * (others - least) for row in about)
