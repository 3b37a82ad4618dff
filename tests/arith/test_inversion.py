import itertools

import pytest

from jittir.arith.facts import Facts
from jittir.arith.inversion import invert
from jittir.ir.index import IndexVar, as_index
from jittir.ir.traverse import substitute


def inverted(gather, shape, source_shape):
    extents = {IndexVar("t"): as_index(extent) for extent in shape}
    indices = gather(*[axis.index for axis in extents])
    return invert(indices, extents, tuple(map(as_index, source_shape)), Facts())


@pytest.mark.parametrize(
    ("gather", "shape", "source_shape"),
    [
        (lambda i: [i // 4, i % 4], [10], [3, 4]),
        (lambda i: [(i + 3) % 4, (i + 3) // 4], [10], [4, 4]),
        (lambda i, j: [14 - i * 4 - j], [3, 4], [15]),
        (lambda i, j: [i // 6, j * 2 + i % 2, 2 - i // 2 % 3], [12, 3], [2, 6, 3]),
        (lambda i, j: [(i * 6 + j) // 4, (i * 6 + j) % 4], [2, 6], [3, 4]),
    ],
)
def test_the_inverse_leads_each_element_back(gather, shape, source_shape):
    source, target, axes, forward = inverted(gather, shape, source_shape)
    for point in itertools.product(*map(range, shape)):
        offsets = [index - start for index, start in zip(gather(*point), source.start, strict=True)]
        assert all(0 <= o.value < n.value for o, n in zip(offsets, source.shape, strict=True))
        back = [substitute(index, dict(zip(axes, offsets, strict=True))) for index in forward]
        assert tuple((i + start).value for i, start in zip(back, target.start, strict=True)) == point


@pytest.mark.parametrize(
    "gather",
    [lambda i, j: [i, i], lambda i, j: [i * 2, j], lambda i, j: [i * 3 + j, i], lambda i, j: [i // 2, j]],
    ids=["diagonal", "gaps", "collisions", "repeats"],
)
def test_a_map_that_does_not_fill_a_box_has_no_inverse(gather):
    assert inverted(gather, [4, 4], [16, 16]) is None
