"""Torch tensors whose memory does not say all that they mean."""

import numpy as np
import pytest

import jittir

torch = pytest.importorskip("torch")


def test_a_pending_negation_is_refused():
    tensor = torch.tensor([1 + 2j]).conj().imag
    plus_one = jittir.jit(lambda x: np.add(x, 1), strict=True)
    with pytest.raises(TypeError, match="resolve_neg"):
        plus_one(tensor)
    assert plus_one(tensor.resolve_neg()) == [-1]
    with pytest.warns(jittir.FallbackWarning, match="resolve_neg"):
        assert jittir.jit(lambda x: x + 1)(tensor).tolist() == [-1]


def test_bfloat16_is_moved_in_place():
    pytest.importorskip("ml_dtypes")
    x, out = torch.arange(12, dtype=torch.bfloat16).reshape(3, 4), torch.zeros(4, 3, dtype=torch.bfloat16)
    jittir.jit(lambda x: np.flip(x, 0).T)(x, out=out)
    assert torch.equal(out, x.flip(0).T)
