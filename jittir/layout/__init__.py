"""Takes the layout stages out of a function: as functions of their own, or by running them ahead of time."""

from jittir.layout.hoisting import HoistedLayout, hoist_layout
from jittir.layout.listing import Crop, Pad, TransformLayout

__all__ = ["Crop", "HoistedLayout", "Pad", "TransformLayout", "hoist_layout"]
