"""What to write in place of a numpy function that is not traced."""

from __future__ import annotations

from types import MappingProxyType

from jittir.errors import TraceError
from jittir.trace.refusals import refusal

_WINDOWS = "use np.lib.stride_tricks.sliding_window_view"
_FILTER = f"{_WINDOWS} on the padded array, then `windows @ weights`"
_BITS = "use shifts and masks, such as x[..., None] >> np.arange(8) & 1"

_INSTEAD = MappingProxyType(
    {
        **dict.fromkeys(("convolve", "correlate"), _FILTER),
        **dict.fromkeys(("putmask", "place", "put", "fill_diagonal"), "use np.where, or assign to slices"),
        **dict.fromkeys(("nonzero", "argwhere", "flatnonzero", "extract"), "use np.where(mask, x, fill)"),
        **dict.fromkeys(("packbits", "unpackbits"), _BITS),
        **dict.fromkeys(("digitize", "searchsorted"), "use (x[..., None] >= edges).sum(-1)"),
        **dict.fromkeys(("apply_along_axis", "apply_over_axes"), "work on the whole array, with axis="),
        "strides": f"{_WINDOWS} in place of as_strided",
        "flat": "use x.ravel()",
        "byteswap": "use x.astype(x.dtype.newbyteorder())",
        "insert": "use np.concatenate",
        "resize": "use np.pad with mode 'wrap', or np.tile",
        "choose": "use np.select",
        "isin": "use (x[..., None] == values).any(-1)",
        "diag": "use np.diagonal, or np.eye(n) * v",
    }
)


def not_traced(name: str) -> TraceError:
    """For a function, method or attribute, named as the user would spell it."""
    instead = _INSTEAD.get(name.rpartition(".")[2], "compute it outside the jitted function, and pass it in")
    return refusal(f"{name} cannot be traced", instead)
