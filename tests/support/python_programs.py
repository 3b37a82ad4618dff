"""Random Python programs that read and write state of every kind, branch, loop, catch errors and draw."""

import random

import numpy as np

from tests.support.twins import Program

_PRELUDE = """
import collections, itertools, random
import numpy as np

class Box:
    shared = 1
    def __init__(self, n):
        self.n, self.a, self.items = n, np.arange(4) * n, [n]
    @property
    def twice(self):
        return 2 * self.n
    def bump(self, step=1):
        self.n = (self.n + step) % 5
        return self.n

G, TABLE, D, L = 2, np.arange(4), {"p": 1, "q": 0, "a": np.ones(4, int)}, [1, 2]
BOX, QUEUE, TALLY = Box(3), collections.deque([1], 2), collections.defaultdict(int)
RNG, COUNTER = np.random.default_rng(0), itertools.count()

def helper(a, *more, k=1):
    return a * k + G + sum(more)

def pairs(items):
    for item in items:
        yield item, D["p"]

def make():
    cell = 1
    def f(x, s, sample, box):
        global G
        nonlocal cell
        a, b, n, m, own = x + 1, x[::-1] * 2, 1, 2, []
{body}
        return a, b, n, m, own
    return f
"""

_GRAMMAR = {
    "v": "a | b",
    "k": "n | m",
    "place": 'G | cell | D["p"] | L[0] | L[-1] | box.n | BOX.n | Box.shared | TALLY["t"] | sample["k"]',
    "store": 'D["a"] | box.a | BOX.a | sample["image"]',
    "list": "L | own | box.items | BOX.items",
    "N": """1 | 3 | s | <k> | <k> | <place> | <place> | <place> | box.twice
        | box.bump() | BOX.bump(<k>) | len(<list>)
        | D.get("q", 2) | getattr(box, "extra", 0) | QUEUE[0] | (<N> + <N>) % 7 | max(<N>, <N>) | sum(<list>)
        | len(D) | (lambda z: z + <k>)(1) | sum(p * q for p, q in pairs(L)) | <draw>""",
    "draw": """np.random.randint(3) | random.randint(0, 2) | int(RNG.integers(3)) | next(COUNTER) % 3
        | int(<v>[0]) % 3""",
    "A": """<v> | x | TABLE | <store> | <store> | (<A> + <A>) % 97 | (<v> * <N>) % 97
        | helper(<v>, <N>, k=2) % 97
        | np.roll(<v>, 1) | np.where(<v> > 9, <A>, <N>) | np.stack([<v> + j for j in range(2)])[1]
        | <v> + np.random.randint(5, size=4)""",
    "C": """<N> > 1 | <N> % 2 | "q" in D | box is BOX | not <list> | hasattr(box, "extra") | <C> and <C>
        | <v>.sum() % 2 == 0 | random.random() < 0.5 | isinstance(s, int) | box.items is L""",
    "S": """<v> = <A> + 0 | <v> = <A> + 0 | <v> += <N> | <v>[1:3] = <N> | <k> = <N> | <k> += 1 | a, b = b, a
        | <place> = <N> % 5 | <place> = (<place> + 1) % 3 | <store> = <A> + 0 | <store> += 1 | x[0] = <N>
        | <list>.append(<N> % 3) | L.reverse() | QUEUE.append(<N> % 3) | D["q"] = <N> % 3 | D.pop("q", 0)
        | box.extra = <k> % 3 | del L[2:] | box.items = [<k> % 3] | box.items = own = [] | box = Box(<k>)
        | sample.update(k=<N>) | D.setdefault("q", 1) | <k> = D["q"] | assert <N> != 3, 'three'""",
}
_BLOCKS = (
    ["if <C>:"],
    ["if <C>:", "else:"],
    ["for j in range(2):"],
    ["for j in range(20):"],
    ["for j in range(s + 5):"],
    ["for j in tuple(L):"],
    ["try:", "except (KeyError, AssertionError):"],
    ["try:", "finally:"],
)
_CHANGES = """pass | pass | G += 1 | TABLE += 1 | TABLE = TABLE[::-1] + 0 | D["p"] += 1
    | D["q"] = 1 | D.pop("q", 0) | TALLY.clear()
    | L.append(1) | L = [2, 1] | BOX.n += 1 | BOX.extra = 2 | Box.shared += 1 | BOX = Box(1) | BOX.items = L
    | helper.__kwdefaults__["k"] += 1 | D["a"] = BOX.a | Box.twice = property(lambda self: 1)"""


def _choose(rng, options):
    return rng.choice(options.split("|")).strip()


def _expanded(rng, text):
    while (start := text.find("<")) >= 0 and (name := text[start + 1 :].partition(">")[0]) in _GRAMMAR:
        text = text.replace(f"<{name}>", _choose(rng, _GRAMMAR[name]).replace(" < ", " \0 "), 1)
    return text.replace("\0", "<")


def _statements(rng, count, depth):
    for _ in range(count):
        if depth and rng.random() < 0.3:
            for header in rng.choice(_BLOCKS):
                yield _expanded(rng, header)
                yield from (f"    {line}" for line in _statements(rng, rng.randint(1, 2), depth - 1))
        else:
            yield _expanded(rng, "<S>")


def random_source(seed):
    rng = random.Random(seed)
    body = "\n".join(f"        {line}" for line in _statements(rng, rng.randint(2, 6), 2))
    return _PRELUDE.replace("{body}", body)


def random_program(seed):
    """Equal seeds give equal programs, each with a world of its own that changes between calls."""
    rng, world = random.Random(seed), {"__name__": "program"}
    exec(random_source(seed), world)

    def arguments(call):
        box = world["BOX"] if rng.random() < 0.3 else world["Box"](rng.randint(1, 2))
        return np.arange(4) + call, rng.randint(1, 2), {"k": 1, "image": np.arange(4) * call}, box

    def between(call):
        exec(_choose(rng, _CHANGES), world)

    def state():
        names = "G", "TABLE", "D", "L", "Box", "BOX", "QUEUE", "TALLY", "RNG"
        return *[world[name] for name in names], repr(world["COUNTER"])

    return Program(world["make"](), arguments, between, state)
