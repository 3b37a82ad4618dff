"""A fill with a value for each channel does to each channel what its own value would."""

import numpy as np
import pytest

import jittir

COLOUR = (124, 116, 104)


def through_tiles(x, fill):
    grid = jittir.Tiling((5, 7), (2, 2), halo=1, step=3, fill=fill)
    return grid.split(x), grid.merge(grid.split(x))


CALLS = {
    "crops": lambda x, fill: [jittir.crops(x, [(-1, 5)], (3, 4), fill=fill)],
    "pad_stack": lambda x, fill: [jittir.pad_stack([x, x[:2]], fill=fill)[0]],
    "tiles": through_tiles,
}


@pytest.mark.parametrize("name", CALLS)
def test_each_channel_gets_its_own_fill(name):
    x, call = np.arange(105, dtype=np.uint8).reshape(5, 7, 3) % 100, CALLS[name]
    # The fill of each channel is above every pixel, so a single one marks the places.
    expected = [np.where(each == 255, COLOUR, each) for each in call(x, 255)]
    traced = jittir.jit(lambda x: call(x, COLOUR), strict=True, vectorize=False)
    for actual, wanted in zip([*call(x, COLOUR), *traced(x)], expected * 2, strict=True):
        assert (wanted == 104).any()
        np.testing.assert_array_equal(actual, wanted)
    with pytest.raises(ValueError, match="one for each channel"):
        call(x, (1, 2))


def test_an_accumulator_fills_the_gaps_of_channels_first_images():
    grid = jittir.Tiling((3, 5, 7), (2, 2), step=3, axes=(1, 2), fill=COLOUR)
    accumulator = grid.accumulator()
    accumulator.add(range(len(grid)), np.zeros((len(grid), 3, 2, 2), np.uint8))
    assert accumulator.finish()[:, 2, 2].tolist() == list(COLOUR)
