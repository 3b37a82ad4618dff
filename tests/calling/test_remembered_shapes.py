"""A signature remembers the sizes that it has solved, but not without limit."""

import numpy as np

from jittir.calling.signature import Signature
from tests.support.kernels import function


def test_only_the_latest_shapes_are_remembered():
    signature = Signature(function("A: int32[n]", "A[0] = A[0] + 1"))
    for n in range(1, 400):
        assert signature.bind([np.zeros(n, "int32")], {}, None).sizes == (n,)
    assert 0 < len(signature._solutions) < 399
