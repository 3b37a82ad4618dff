"""`Kernel.bind` runs the layout stages of constant arguments once."""

import pickle

import numpy as np
import pytest

import jittir
from tests.support.kernels import filled, function


@pytest.fixture(scope="module")
def matmul():
    return jittir.compile(
        function(
            "x: float32[n, c]; w: float32[c, m]; scale: float32; y: float32[n, m]",
            """
            panels = T.alloc_buffer(((m + 7) // 8, c, 8), "float32")
            tiles = T.alloc_buffer((n, (m + 7) // 8, 8), "float32")
            for t, k, r in T.grid((m + 7) // 8, c, 8):
                panels[t, k, r] = T.if_then_else(t * 8 + r < m, w[k, t * 8 + r], T.float32(0))
            for i, t, k, r in T.grid(n, (m + 7) // 8, c, 8):
                tiles[i, t, r] += x[i, k] * panels[t, k, r]
            for i, j in T.grid(n, m):
                y[i, j] = tiles[i, j // 8, j % 8] * scale
            """,
        )
    )


def test_packing_is_done_once_and_for_all(matmul):
    w = np.asfortranarray(filled(5, 11))
    bound = matmul.bind(w=w)
    w[:] = 0
    assert "panels was computed when the kernel was bound" in bound.explain()
    assert "writing panels" in matmul.explain()
    assert "writing panels" not in bound.explain()
    for rows in (1, 6):
        np.testing.assert_array_equal(bound(filled(rows, 5), 2), filled(rows, 5) @ filled(5, 11) * 2)
    with pytest.raises(ValueError, match="argument x: expected shape"):
        bound(filled(6, 4), 2)


def test_the_result_is_a_kernel_like_any_other(matmul):
    bound = pickle.loads(pickle.dumps(matmul.bind(w=filled(5, 11)).bind(scale=0.5)))
    expected = filled(3, 5) @ filled(5, 11) / 2
    np.testing.assert_array_equal(bound(filled(3, 5)), expected)
    np.testing.assert_array_equal(jittir.jit(lambda x: bound(x) + 1)(filled(3, 5)), expected + 1)


def test_a_traced_function():
    def shifted(x, table):
        return x + np.pad(table, 1).T

    x, table = filled(5, 4), filled(2, 3)
    bound = jittir.jit(shifted).kernel(x, table).bind(table=table)
    np.testing.assert_array_equal(bound(x), shifted(x, table))


def test_a_size_that_the_constant_only_limits_is_checked_by_each_call():
    func = function("w: int32[(n + 3) // 4]; y: int32[n]", "for i in range(n):\n    y[i] = w[i // 4]")
    bound, y = jittir.compile(func).bind(w=np.array([5, 6], "int32")), np.zeros(6, "int32")
    bound(y)
    assert y.tolist() == [5, 5, 5, 5, 6, 6]
    with pytest.raises(ValueError, match=r"do not fit w, which was bound with shape \(2,\)"):
        bound(np.zeros(9, "int32"))


@pytest.mark.parametrize(
    ("constants", "error", "message"),
    [
        ({"v": 1}, TypeError, "has no parameter v"),
        ({"y": filled(2, 2)}, ValueError, "argument y cannot be bound: f writes it"),
        ({"w": filled(2, 2, dtype="float64")}, TypeError, "argument w: expected dtype float32"),
        ({"w": filled(2)}, ValueError, "argument w: expected shape"),
        ({"x": filled(2, 3), "w": filled(4, 2)}, ValueError, "argument w: expected shape"),
        ({"scale": "2"}, TypeError, "argument scale: expected a real number"),
    ],
)
def test_a_bad_constant_is_named(matmul, constants, error, message):
    with pytest.raises(error, match=message):
        matmul.bind(**constants)
