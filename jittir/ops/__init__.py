"""jittir's own ops. Each is written once: `running.run` adds it to a trace, or runs it as its own kernel."""

from jittir.ops.blocking import copy, relayout, tile, untile
from jittir.ops.padding import pad
from jittir.ops.resampling import resize
from jittir.ops.resizing import crop, pad_to
from jittir.ops.transforming import transform_layout

__all__ = ["copy", "crop", "pad", "pad_to", "relayout", "resize", "tile", "transform_layout", "untile"]
