"""jittir's own ops. Each is written once, and `running` makes it part of a trace or a kernel of its own."""

from jittir.ops.blocking import copy, relayout, tile, untile
from jittir.ops.padding import pad
from jittir.ops.resizing import crop, pad_to
from jittir.ops.transforming import transform_layout

__all__ = ["copy", "crop", "pad", "pad_to", "relayout", "tile", "transform_layout", "untile"]
