"""Tiled processing of images and volumes: splitting with halos, stitching, crops and ragged batches.

grid, accumulator, cropping, ragged    the public calls, helped by `operands`, `regions` and `progress`
axis, geometry                         where tiles lie, for sizes that may be symbolic
windows                                cutting tiles out
merging, blending                      putting them back, and the weights and rounding of that
"""

from jittir.tiling.accumulator import Accumulator
from jittir.tiling.cropping import crops
from jittir.tiling.grid import Tiling
from jittir.tiling.ragged import pad_stack

__all__ = ["Accumulator", "Tiling", "crops", "pad_stack"]
