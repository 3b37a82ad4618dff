"""A Python loop stays a loop where one turn stands for all of them, and is unrolled wherever it does not."""

import itertools

import numpy as np
import pytest

from jittir import jit
from jittir.dispatch.evaluator.loops import OpenLoop
from tests.support.twins import Program, compare
from tests.trace.numpy_oracle import agree

KEPT = """
for i in range(n): y[i] = x[i] * i
for _ in range(n): x = np.roll(x, 1, 0) + 1
for _ in range(n): x, y = y + 1, x * 2
for row in x: y += row
for i, (a, b) in enumerate(zip(x, x[::-1])): y[i] = a - b
for i in reversed(range(1, n)): y[i - 1] = y[i] + x[i]
for i in range(n):/  for j in range(6): y[i, j] = x[i, j] + j
k = 0/for i in range(n):/  y[k] = x[i]/  k += 1/y += k
k, y = 0, np.zeros(n * 6)/for i in range(n):/  for j in range(6):/    y[k] = x[i, j]/    k += 1
k, y = 0, np.zeros(n * n)/for i in range(n):/  for j in range(n):/    y[k] = x[j, 0] + i/    k += 1
y = 0/for row in x: y = y + row
y = None/for row in x: y = row if y is None else np.maximum(y, row)
y = 0.0/for row in x: y += row[1]
for i in range(n): y[i] = 1/y = y + i
for _ in range(n):/  new = x + 1/  x = new/y = new
for i in range(n):/  parts = []/  for k in (1, 2): parts.append(x[i] * k)/  y[i] = sum(parts)
for i in range(n): y[i] = np.add(*[x[i] * k for k in (1, 2)])
w = np.arange(20.0)/for i in range(n): y[i] = w[i] * x[i]
y = np.arange(20.0)/for i in range(n): y[i] = x[i, 1]
for i in range(n): y[i] = x[i] * box.table[0]
for i, j in itertools.product(range(n), range(6)): y[i, j] = x[i, 5 - j]
y = np.stack([x[i] * 2 for i in range(n)])
y = []/for row in x: y.append(row + 1)/y = np.array(y)
y = []/for i in range(n):/  for j in range(6): y.append(x[i, j:j + 1])/y = np.concatenate(y)
y = np.hstack([row[1:] for row in x])
y = np.dstack([row for row in x])
y = np.mean([row for row in x], 0)
y = []/for row in x:/  for j in range(2): y.append(row[j:j + 3])/  y.append(row[3:])/y = np.array(y)
y = []/for i in range(3):/  for row in x: y.append(row * i)/  y.append(x[-1])/y.append(x[0])/y = np.array(y)
for i in range(n):/  if i % 3 == 0: continue/  y[i] = x[i]
for i in range(n):/  if x[i, 0] > 2 and i < n - 1: y[i] = x[i + 1]/  elif x[i, 1]: y[i] = 1/  else: y -= 1
for i in range(n):/  if i + 3 > n: i = n - 3/  y[i:i + 3] += 1
for i in range(n): y[i, 0] = min(max(x[i, 0] * 2, 3), 6.5) if i > 1 else 1
for i in range(n):/  s = 0/  for d in (-1, 0, 1):/    if 0 <= i + d < n: s += x[i + d, 2]/  y[i] = s
def at(i):/  if i < 0 or i >= n: return 0/  return x[i, 1]/for i in range(n): y[i] = at(i - 2) + at(i + 2)
for i in range(n):/  t = x[i:i + 3]/  if len(t) < 3: t = np.pad(t, ((0, 3 - len(t)), (0, 0)))/  y[:3] += t
y = x[0, 0]/for i in range(n):/  if x[i, 1] > y: y = x[i, 1]
for i in range(n):/  if x[i, 0] > 99: raise ValueError(f"row {i}")/  y[i] = 1
y = np.array([[x[i, j] for j in range(6)] for i in range(n)])
for i in list(range(0, n - 3, 2)) + [n - 3]: y[i:i + 3] += x[i:i + 3]
starts = list(range(0, n, 2))/starts[-1] = n - 2/starts.append(0)/for i in starts: y[i:i + 2] += len(starts)
at = [(i, slice(j, j + 2)) for i in range(n) for j in (0, 1, 4)]/y = np.stack([x[i, s] for i, s in at])
rows = [min(2 * i, n - 2) for i in range(n)]/for i, j in itertools.product(rows, range(6)): y[i, j] += 1
for i in range(n):/  k = 0/  for a in range(n):/    for b in range(i): k += 1/  y[i] = k
i, y = 0, []/while i + 2 <= n:/  y.append(x[i:i + 2])/  i += 1/y = np.array(y) + i
i = n - 1/while i > 0:/  j = 0/  while j < i:/    y[i, j % 6] += x[j, 0]/    j += 1/  i -= 1
i = 0/while 3 * i < 5 * n:/  if i % 4: y[i % 7] += 1/  i += 2/y += i
y = np.array(list(x) + [x[0] * 0 for _ in range(n, 12)] + [x[1]])
y = np.zeros((max([len(row) for row in x]), min([n + 2 - i for i in range(n)])))
y = np.apply_along_axis(lambda row, k: row[::-1] * k, 1, x, 3)
y = np.apply_along_axis(lambda column: np.outer(column[:2], column), -2, x[None])
y = np.apply_along_axis(np.max, 1, x)
y += x/y[1:].sort()
for at in np.ndindex(2, 2): y[at] = np.apply_along_axis(np.sum, 0, x[at[1]])
"""

UNROLLED = """
for i in range(n):/  if i == 5: break/  y[i] = 1
for i in range(n):/  y[i] = 1/  if i == 5: return x, y
for i in range(n): y[i] = [3, 1, 4, 1, 5, 9, 2, 6, 5][i]
k = 1/for i in range(n):/  y[i] = k/  k *= 2
s = ""/for i in range(n):/  s += "a"/  y[i] = len(s)
flip = False/for i in range(n):/  flip = not flip/  y[i] = flip
d = {"k": 0}/for i in range(n):/  d["k"] += 1/  y[i] = d["k"]
o = Box()/o.k = 0/for i in range(n):/  o.k += 1/  y[i] = o.k
for i in range(n):/  box.count += 1/  y[i] = 1/y += box.count/box.count = 0
it = iter(range(99))/for i in range(n): y[i] = next(it)
it = (k * k for k in [1] * 3 + [2] * 9)/for i in range(n): y[i] = next(it)
it = enumerate(x)/for i, row in it: y[i] = next(it, (0, 0))[0]
rng = np.random.default_rng(0)/for i in range(n): y[i] = rng.integers(9)
w = np.arange(1)/for i in range(n):/  w += 1/  y[i] = w
k = 0/def bump():/  nonlocal k/  k += 1/for i in range(n):/  bump()/  y[i] = k
rows = []/for row in x:/  rows.append(row)/  y[len(rows) - 1] = 1
rows = [x[0]]/for row in x: rows.append(row + 1)/y = np.stack(rows)
rows = []/d = {"rows": rows}/for row in x: rows.append(row + 1)/y = np.stack(d["rows"])
y = [np.asarray(row[0]) for row in x]
y = np.stack([f() for f in [lambda: x[i] for i in range(n)]])
y = np.block([x[i:i + 1] for i in range(n)])
y = sum(x[i] for i in range(n))
y = []/for i in range(n):/  if i % 2: y.append(x[i])/y = np.array(y)
for i in range(n):/  t = y[0] if i % 2 else y[1]/  t += 1
d = {}/for i in range(n):/  e = {}/  if i > 2: e[0] = 1/  y[i] = len(e)
k = 0/for i in range(n):/  if i % 3: k += 1/  y[k] += 1
order = list(range(n))/order.reverse()/y = x[order]
y = np.delete(x, list(range(5)), 1), list(range(n))
starts = list(range(n))/for i in starts:/  y[i] += 1/  if len(starts) < n + 2: starts.append(i)
k = 1/while k < 40 * n:/  y += k/  k *= 2
i = 0/while i < n:/  i += 1/  if i % 2: continue/  y[i - 1] = 1/  if i > 4: break/else: y += 5
i = j = 0/while i < n and j < 11:/  y[i] = j/  i, j = i + 1, j + 2
i, end = 0, 9/while i < end:/  i, end = i + 2, min(end + 1, 12)/  y += i
for i in range(n): last = x[i] + 1/y = last
rows = list(y)/y += 1/y = np.array(rows)
rows = list(y)/rows[1] += 1
rows = list(x)/same = rows/rows += [x[0]]/y = np.array(same)
y = np.array(list(x) + [np.int8(row) for row in x]), list(x)
y = np.zeros(max([i % 4 for i in range(n)]))
it = iter([1, *[2.5] * 9])/y = np.apply_along_axis(lambda row: row[0] * 0 + next(it), 1, x * 0.3)
"""


class Box:
    pass


def function_of(source):
    """Slashes separate the lines."""
    box = Box()
    box.count, box.table = 0, np.arange(2.0, 4)
    lines = ["def f(x):", "n, y = len(x), np.zeros(x.shape)", *source.split("/"), "return x + 0, y"]
    namespace = {"np": np, "itertools": itertools, "Box": Box, "box": box}
    exec("\n ".join(lines), namespace)
    return namespace["f"]


def table(rows):
    return np.arange(rows * 6.0).reshape(rows, 6) % 5


@pytest.mark.parametrize("source", KEPT.strip().splitlines())
def test_a_loop_is_kept(source):
    f = jit(function_of(source), dynamic=True, strict=True)
    traces = set()
    for rows in (7, 9):
        agree(f, table(rows))
        f._dispatcher.kernel = lambda launch: None
        traces.add(f._dispatcher.whole([table(rows)], {})[1].trace)
    assert len(traces) == 1


@pytest.mark.parametrize("source", UNROLLED.strip().splitlines())
def test_a_loop_that_changes_python_state_gives_the_plain_result(source):
    agree(function_of(source), table(7), dynamic=True)


def test_a_host_step_gets_the_real_list_of_a_loop():
    def f(x):
        rows = [x * k for k in range(len(x))]
        return np.linalg.matrix_rank(rows), np.percentile(x, list(range(0, 100, 10))).round()

    assert not compare(lambda: Program(f), calls=2)[1]


def test_draws_in_a_loop_are_made_in_each_turn():
    def f(x):
        for _ in range(6):
            x = x + np.random.randint(9)
        return x

    jitted, causes = compare(lambda: Program(f), calls=3)
    assert jitted.compilations and not causes


def test_an_error_in_the_body_does_not_leave_the_loop_unrolled(monkeypatch):
    closed, close = [], OpenLoop.close
    monkeypatch.setattr(OpenLoop, "close", lambda loop, turns: closed.append(close(loop, turns)))

    @jit
    def f(x, y):
        for _ in range(99):
            x = x + y
        return x

    with pytest.raises(ValueError, match="broadcast"):
        f(np.ones(2), np.ones(3))
    np.testing.assert_array_equal(f(np.ones(2), np.ones(2)), [100, 100])
    assert closed


def test_a_counter_under_a_test_gets_a_new_step_for_new_sizes():
    def stitch(tiles, rows, columns):
        image, k = np.zeros((rows, columns, 6)), 0
        for i in range(rows):
            for j in range(columns):
                if k < len(tiles):
                    image[i, j] = tiles[k]
                    k += 1
        return image

    f = jit(stitch)
    for rows, columns in [(5, 9), (7, 6), (8, 5), (6, 7)]:
        tiles = table(rows * columns)
        np.testing.assert_array_equal(f(tiles, rows, columns), stitch(tiles, rows, columns))
    assert f.compilations == 2


def test_a_test_on_what_a_loop_has_counted_is_a_step_and_sizes_become_symbolic():
    def average(x):
        count = np.zeros(len(x) + 1)
        for i in range(len(x)):
            count[i : i + 2] += 1
        assert count.min() >= 1
        assert x.min() >= 0
        assert x.max() <= 4
        return x / count[1:, None]

    f = jit(average)
    counts = []
    for rows in (20, 21, 22, 23):
        np.testing.assert_array_equal(f(table(rows)), average(table(rows)))
        counts.append(f.compilations)
    assert 0 < counts[0] < counts[1] == counts[3]


def test_a_list_of_tiles_is_returned_whatever_its_length():
    def cut(x):
        tiles = [x[i : i + 3] for i in range(len(x) - 2)]
        return tiles, [[row[j] for j in range(6)] for row in x], tiles

    f = jit(cut, dynamic=True)
    for rows in (9, 12, 7):
        (tiles, numbers, again), (expected, expected_numbers, _) = f(table(rows)), cut(table(rows))
        assert type(tiles) is list and tiles is again
        assert numbers == expected_numbers and type(numbers[0][0]) is np.float64
        tiles[0][:] = -1
        np.testing.assert_array_equal(tiles[1:], expected[1:])
    assert f.compilations == 1


def test_each_item_of_a_returned_list_has_an_output_of_its_own():
    f, x = jit(lambda x: [row * 2 for row in x]), table(20)
    out, direct = np.full((2, 20, 6), np.nan)
    f(x, out=tuple(out))
    f.kernel(x)(x, *direct)
    np.testing.assert_array_equal([out, direct], [x * 2, x * 2])


@pytest.mark.parametrize(
    "source",
    [
        "it = enumerate(x)/for _, (i, r) in zip(range(n - 2), it): y[i] = r/for i, r in it: y[i] = -r",
        "it = reversed(x)/pairs = enumerate(it)/first = next(it)/for i, r in pairs: y[i] = r + first",
        "it = reversed(x)/for i, r in enumerate(it): y[i] = r + next(it, r)",
        "it = reversed(x)/for (i, a), (_, b) in zip(enumerate(it), enumerate(it)): y[i] = a - b",
    ],
)
@pytest.mark.filterwarnings("ignore::jittir.FallbackWarning")
def test_an_iterator_gives_each_item_once_whoever_asks(source):
    f = function_of(source)
    np.testing.assert_array_equal(jit(f, dynamic=True)(table(7)), f(table(7)))
