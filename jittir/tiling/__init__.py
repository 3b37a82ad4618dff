"""Tiled processing of images and volumes: splitting with halos, stitching, crops and ragged batches.

grid, accumulator, cropping, ragged    the public calls, helped by `operands`, `regions` and `progress`
axis, geometry                         where tiles lie, for sizes that may be symbolic
windows                                cutting tiles out
stitching, rows, scattering            merging: in a trace, outside one, and a batch at a time
blending                               the weights and rounding that those three share
eager                                  compiles an op for plain arrays, once for all image sizes
"""

from jittir.tiling.accumulator import Accumulator
from jittir.tiling.cropping import crops
from jittir.tiling.grid import Tiling
from jittir.tiling.ragged import pad_stack

__all__ = ["Accumulator", "Tiling", "crops", "pad_stack"]
