"""A stand-in for Pillow's images of modes L, RGB and RGBA, and the traced form of `Image.fromarray`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from jittir import ops
from jittir.errors import TraceError
from jittir.ir.logic import gt
from jittir.libraries.matching import (
    Unmatched,
    array,
    constant,
    expect,
    has_sides,
    installed,
    integer,
    library_form,
    matched,
    numbers,
)
from jittir.libraries.probing import agrees, noise
from jittir.ops.resampling import Resampling, pillow, resampled
from jittir.trace import Traced
from jittir.trace.host import host_step
from jittir.trace.images import MODES, ImageStandIn
from jittir.trace.operands import as_type
from jittir.trace.refusals import not_traced, refusal
from jittir.trace.size import as_extent

_METHODS = {0: "nearest", 1: "lanczos", 2: "linear", 3: "cubic", 4: "area", 5: "hamming"}
"""By the values of `Image.Resampling`."""
_TRANSPOSES: dict[int, Callable[[Any], Any]] = {
    0: lambda x: x[:, ::-1],  # FLIP_LEFT_RIGHT
    1: lambda x: x[::-1],  # FLIP_TOP_BOTTOM
    2: lambda x: x.swapaxes(0, 1)[::-1],  # ROTATE_90
    3: lambda x: x[::-1, ::-1],  # ROTATE_180
    4: lambda x: x.swapaxes(0, 1)[:, ::-1],  # ROTATE_270
    5: lambda x: x.swapaxes(0, 1),  # TRANSPOSE
    6: lambda x: x.swapaxes(0, 1)[::-1, ::-1],  # TRANSVERSE
}
_KEEP_THE_MODE = ("crop", "filter", "reduce", "resize", "rotate", "transform", "transpose")
"""Methods with no effect, whose result is again an array of pixels. They can be host steps."""
_TALL = 100
"""Some versions before 13 resize an image downwards first if it is this many times as high as wide."""


@library_form("PIL.Image:fromarray")
def from_array(obj: Any, mode: Any = None) -> TracedImage:
    x = array(obj)
    expect(x.dtype == np.uint8 and x.ndim in (2, 3) and _mode_of(x), f"{x.dtype} of this shape")
    expect(mode in (None, _mode_of(x)), f"mode {mode!r}")
    expect(has_sides(x), "an empty image")
    # Pillow keeps RGB in four bytes a pixel, so it copies that. It shares the memory of the others if it can.
    is_shared = _mode_of(x) != "RGB" and x.strided().is_contiguous("C")
    return TracedImage(x if is_shared else x.copy(), installed("PIL.Image", "Image"), has_info=False)


def _mode_of(pixels: Traced) -> str | None:
    return MODES.get(tuple(map(int, pixels.shape[2:])))


class TracedImage(ImageStandIn):
    __slots__ = ()

    @property
    def mode(self) -> str | None:
        return _mode_of(self.pixels)

    @property
    def height(self) -> Any:
        return self.pixels.shape[0]

    @property
    def width(self) -> Any:
        return self.pixels.shape[1]

    @property
    def size(self) -> tuple[Any, Any]:
        return self.width, self.height

    def __getattr__(self, name: str) -> Any:
        if name in _METHOD_FORMS or name in _KEEP_THE_MODE:
            return partial(self._call, name)
        if name.startswith("__") and name != "__array_interface__":
            raise AttributeError(f"'Image' object has no attribute {name!r}")
        raise not_traced(f"Image.{name}")

    def __eq__(self, other: object) -> bool:
        raise not_traced("Image.__eq__")

    __hash__ = None  # type: ignore[assignment]

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> TracedImage:
        try:
            expect(name in _METHOD_FORMS, "any arguments")
            expect(has_sides(self.pixels), "an empty image")
            pixels = matched(_METHOD_FORMS[name], self.pixels, *args, **kwargs)
        except Unmatched as cause:
            words = f"Image.{name} is not traced for {cause}", "call it outside the jitted function"
            if name not in _KEEP_THE_MODE:
                raise refusal(*words) from None
            no_steps = TraceError()
            try:
                pixels = host_step(
                    _on_pixels, (self.pixels, name, *args), kwargs, is_pure=True, reason=no_steps
                )
            except TraceError as error:
                # A refusal ends the trace once it is made, so it is made only where no step can be.
                raise (refusal(*words) if error is no_steps else error) from None
        return TracedImage(pixels, installed("PIL.Image", "Image"), self.has_info)


def _on_pixels(pixels: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return np.asarray(getattr(installed("PIL.Image", "fromarray")(pixels), name)(*args, **kwargs))


def _resize(x: Traced, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None) -> Any:
    flag = 3 if resample is None else constant(resample)
    expect(flag in _METHODS and reducing_gap is None, "this filter, or reducing_gap=")
    width, height = map(integer, numbers(size, 2))
    expect(width >= 1 and height >= 1, "an empty result")
    if box is not None:
        left, top, right, bottom = numbers(box, 4)
        expect(
            0 <= left < right <= x.shape[1] and 0 <= top < bottom <= x.shape[0], "a box that is not inside"
        )
        box = top, left, bottom, right
    guards, source, target = x.program.guards, x.value.shape, (as_extent(height), as_extent(width))
    is_down_first = flag != 0 and guards.holds(pillow.goes_down_first(source, target))
    has_alpha = flag != 0 and _mode_of(x) == "RGBA"
    expect(_agrees(flag, is_down_first, has_alpha), "this version of Pillow, which gives other values")
    if flag != 0 and not is_down_first and guards.holds(gt(source[0], _TALL * source[1])):
        expect(_agrees(flag, True, has_alpha), "so tall an image in this version of Pillow")
    if has_alpha and (height, width) == x.shape[:2] and box in (None, (0, 0, height, width)):
        return x.copy()
    return _resized(x, flag, height, width, box)


def _resized(x: Any, flag: int, height: Any, width: Any, box: Any = None) -> Any:
    has_alpha = _mode_of(x) == "RGBA" and flag != 0
    value = pillow.premultiplied(x.value) if has_alpha else x.value
    settings = Resampling(_METHODS[flag], (0, 1), "pillow", mode=None if box is None else "edge")
    boxes = [] if box is None else [as_type(x.program, box, np.dtype(np.float64))]
    value = resampled(value, settings, as_extent(height), as_extent(width), *boxes)
    return Traced(pillow.unpremultiplied(value) if has_alpha else value)


def _agrees(flag: int, is_down_first: bool, has_alpha: bool) -> bool:
    """The sizes lie on each side of the rule for the order of the passes, and next to it."""
    sizes = [(19, 110), (39, 121), (9, 333)] if is_down_first else [(20, 110), (29, 47), (40, 125), (97, 333)]
    image = noise(40, 120, 4 if has_alpha else 3)
    return agrees(
        f"Image.resize ({_METHODS[flag]}, down first: {is_down_first}, alpha: {has_alpha})",
        lambda x, height, width: _on_pixels(x, "resize", (width, height), flag),
        lambda x, height, width: _resized(x, flag, height, width),
        lambda: [(image, *size) for size in sizes],
    )


def _crop(x: Traced, box: Any = None) -> Any:
    if box is None:
        return x.copy()
    left, top, right, bottom = (integer(round(each)) for each in numbers(box, 4))
    expect(left < right and top < bottom, "an empty box")
    limit = installed("PIL.Image", "MAX_IMAGE_PIXELS")
    expect(limit is None or (right - left) * (bottom - top) <= limit, "a box of which Pillow warns")
    return ops.crop(x, (top, left), (bottom - top, right - left))


def _transpose(x: Traced, method: Any) -> Any:
    expect(constant(method) in _TRANSPOSES, "this method")
    return _TRANSPOSES[constant(method)](x).copy()


def _convert(x: Traced, mode: Any = None) -> Any:
    """Not to RGBA, whose alpha may come from the image's metadata."""
    expect(mode in (None, _mode_of(x), "L", "RGB"), f"mode {mode!r}")
    if mode in (None, _mode_of(x)):
        return x.copy()
    if mode == "RGB":
        return (np.stack([x] * 3, axis=-1) if x.ndim == 2 else x[..., :3]).copy()
    probe = [[noise(100, 203, 3)]]
    is_same = agrees("Image.convert (to L)", lambda x: _on_pixels(x, "convert", "L"), _luma, lambda: probe)
    expect(is_same, "this version of Pillow, which gives other values")
    return _luma(x)


def _luma(x: Any) -> Any:
    red, green, blue = (x[..., k].astype(np.int32) for k in range(3))
    return ((red * 19595 + green * 38470 + blue * 7471 + (1 << 15)) >> 16).astype(np.uint8, order="C")


_METHOD_FORMS: dict[str, Callable[..., Any]] = {
    "resize": _resize,
    "crop": _crop,
    "transpose": _transpose,
    "convert": _convert,
    "copy": lambda x: x.copy(),
}
