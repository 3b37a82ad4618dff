"""Tiled processing of images and volumes: splitting with halos, stitching, crops and ragged batches.

axis, geometry                   where tiles lie, for sizes that may be symbolic
windows                          split and crops, as index maps on the tracer's values
stitching, rows, scattering      merge: as a stage that fuses, as loops, and in place (with `blending`)
eager                            compiles an op for plain arrays, once for all image sizes
grid, accumulator, cropping,     the public calls (with `operands`, `regions` and `progress`)
ragged
"""

from jittir.tiling.accumulator import Accumulator
from jittir.tiling.cropping import crops
from jittir.tiling.grid import Tiling
from jittir.tiling.ragged import pad_stack

__all__ = ["Accumulator", "Tiling", "crops", "pad_stack"]
