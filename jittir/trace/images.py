"""Pillow images, which enter and leave a kernel as the array of their pixels."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from jittir.trace.array import Traced
from jittir.trace.refusals import refusal

MODES = {(): "L", (3,): "RGB", (4,): "RGBA"}
"""The modes that a uint8 array says all about, by its shape after the rows and columns."""


class Holder:
    """The stand-in for a library's object that is made from one array, once a kernel has computed that."""

    __slots__ = ()

    def contents(self) -> tuple[Traced, Callable[[Any], Any]]:
        """The traced array, and what makes the real object from the real array."""
        raise NotImplementedError


class ImageStandIn(Holder):
    """What every stand-in for an image has. `jittir.libraries.pillow` adds Pillow's methods."""

    __slots__ = ("has_info", "kind", "pixels")

    def __init__(self, pixels: Traced, kind: type, has_info: bool) -> None:
        self.pixels = pixels
        self.kind = kind
        """The class of the real image."""
        self.has_info = has_info
        """Whether the real image carries metadata, such as a colour profile, which a kernel would lose."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.kind

    def contents(self) -> tuple[Traced, Callable[[Any], Any]]:
        return pixels_of(self), partial(image_like, None)

    def __jittir_array__(self) -> Traced:
        """What `np.asarray` gives, which is read-only."""
        return self.pixels.view_by(lambda value: value)


def is_image(value: object) -> bool:
    if issubclass(kind := type(value), ImageStandIn):
        return True
    pillow = sys.modules.get("PIL.Image")
    is_pillows = pillow is not None and issubclass(kind, pillow.Image) and kind.__module__.startswith("PIL.")
    return is_pillows and value.mode in MODES.values()  # type: ignore[attr-defined]


def image_key(image: Any) -> tuple[type, str, bool]:
    """All that a trace can learn about a real image, besides its pixels and its size."""
    return type(image), image.mode, bool(image.info)


def pixels_of(image: Any) -> Any:
    """The array from which `image_like` can make the image again."""
    if not issubclass(type(image), ImageStandIn):
        return np.asarray(image)
    if image.has_info:
        raise refusal("the image's metadata would be lost", "pass np.asarray(image), or return it")
    return image.pixels


def image_like(image: Any, pixels: Any) -> Any:
    """An image with these pixels: a stand-in if they are traced, and otherwise a real one."""
    if not isinstance(pixels, Traced):
        return sys.modules["PIL.Image"].fromarray(pixels)
    has_info = image.has_info if issubclass(type(image), ImageStandIn) else bool(image.info)
    return import_module("jittir.libraries.pillow").TracedImage(pixels, image.__class__, has_info)
