"""einops on traced arrays, and torch tensors as inputs and outputs."""

import numpy as np
import pytest

import jittir
from tests.support.jitted import ramp
from tests.trace.numpy_oracle import agree, cases, function_of

EINOPS = """
e.rearrange(x, 'c h w -> h w c')  |  e.rearrange(x, 'c (h p) (w q) -> (h w) (p q c)', p=2, q=2)
e.rearrange(x, '... w -> w (...)')
e.rearrange([x, x + 1], 'n c h w -> c (n h) w')
e.rearrange(x, 'c (h p) w -> p c () h w', h=x.shape[1] // 2)
e.reduce(x, 'c (h 2) (w 2) -> c h w', 'max')  |  e.reduce(x, 'c h w -> c 1 w', 'sum')
e.reduce(x, 'c (h 2) w -> h w c', 'mean')
e.reduce(x, 'c h w ->', 'min')  |  e.repeat(x, 'c h w -> c (h 2) (3 w)')
e.repeat(x, 'c h w -> n c h w', n=x.shape[2])
e.pack([x, x[:, 0]], 'c *')[0]  |  e.unpack(x, [[1], [-1]], 'c * w')  |  x * e.parse_shape(x, 'c h _')['h']
"""


@pytest.mark.parametrize("source", cases(EINOPS))
def test_einops(source):
    function = function_of("x", source, e=pytest.importorskip("einops"))
    agree(function, ramp(3, 4, 6))
    jitted = jittir.jit(function, dynamic=True)
    for shape in [(3, 4, 6), (2, 6, 4), (3, 2, 8)]:
        agree(jitted, ramp(*shape))
    [traces] = jitted._dispatcher.kinds.values()
    assert len(traces.specializations) == 1


def test_einops_keeps_its_own_errors():
    einops = pytest.importorskip("einops")
    halves = jittir.jit(lambda x: einops.rearrange(x, "(n k) -> k n", k=2), dynamic=True)
    agree(halves, ramp(6), compiled=True)
    with pytest.raises(einops.EinopsError):
        halves(ramp(7))


def test_torch_tensors_are_read_and_written_in_place():
    torch = pytest.importorskip("torch")
    jitted = jittir.jit(lambda x: np.pad(x, 1, "edge") * 2)
    x, batch = torch.from_numpy(ramp(4, 6)).T, torch.zeros(8, 2, 6)
    out = batch[:, 1]
    assert jitted(x, out=out) is out
    expected = np.pad(x.numpy(), 1, "edge") * 2
    np.testing.assert_array_equal(batch.numpy(), np.stack([0 * expected, expected], 1))
    np.testing.assert_array_equal(jitted(x), expected)
    with pytest.raises(TypeError, match="argument x"):
        jittir.jit(jitted, strict=True)(x.clone().requires_grad_())
