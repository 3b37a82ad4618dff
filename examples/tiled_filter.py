"""Blurs a photograph in tiles, and checks that the result is that of blurring it whole.

Needs scikit-image, for the photograph and the filter.
"""

import numpy as np
from skimage import data, filters

import jittir

SIGMA = 3
REACH = 4 * SIGMA  # Where scikit-image cuts the Gaussian off.


def blur(image):
    # Its "mirror" is numpy's "reflect".
    return filters.gaussian(image, SIGMA, mode="mirror", channel_axis=-1)


photo = data.astronaut()
grid = jittir.Tiling(photo.shape, size=(120, 120), halo=REACH, mode="reflect")
print(grid)


@jittir.jit
def float_tiles(image):
    """Pads, tiles and converts in one pass."""
    return grid.split(image).astype(np.float32) / 255


tiled = grid.merge(np.stack([blur(tile) for tile in float_tiles(photo)]))
whole = blur(photo.astype(np.float32) / 255)
np.testing.assert_allclose(tiled, whole, atol=1e-6)
print(f"{len(grid)} tiles; largest difference from the untiled result: {np.abs(tiled - whole).max()}")
