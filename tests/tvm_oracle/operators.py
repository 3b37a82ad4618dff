"""topi operators as functions of one NCHW tensor, and the PrimFuncs that TVM makes of them."""

from typing import NamedTuple

from tvm import te, topi
from tvm.topi import image, nn

SHAPE = (2, 4, 6, 10)


def like(x, *shape, dtype=None):
    return te.placeholder(shape or x.shape, dtype or x.dtype, name="W")


def positions(*shape):
    """Test data for an input of this name is small enough to index any axis."""
    return te.placeholder(shape, "int32", name="positions")


def matrix(x):
    return te.placeholder(x.shape[2:], x.dtype, name="M")


def pool(x, kind, **options):
    return nn.pool2d(x, (3, 2), (2, 1), (1, 1), (1, 1, 1, 0), kind, **options)


def resize(x, method, mode="half_pixel", size=(9, 7)):
    return image.resize2d(x, (0.0,) * 4, size, method=method, coordinate_transformation_mode=mode)


# These take any type and symbolic sizes.
GENERAL = {
    "pad": lambda x: nn.pad(x, [0, 0, 1, 2], [0, 0, 3, 1], 7),
    "mirror_pad": lambda x: nn.mirror_pad(x, [0, 0, 1, 2], [0, 0, 2, 1], "REFLECT"),
    "symmetric_pad": lambda x: nn.mirror_pad(x, [0, 1, 1, 2], [0, 0, 2, 3], "SYMMETRIC"),
    "replicate_pad": lambda x: nn.replicate_pad(x, [0, 0, 1, 2], [0, 0, 2, 1]),
    "circular_pad": lambda x: nn.circular_pad(x, [0, 0, 1, 2], [0, 0, 2, 1]),
    "dilate": lambda x: nn.dilate(x, [1, 1, 2, 3]),
    "concatenate": lambda x: topi.concatenate([x, like(x), x], 3),
    "stack": lambda x: topi.stack([x, like(x)], 2),
    "transpose": lambda x: topi.transpose(x, (0, 2, 3, 1)),
    "flip": lambda x: topi.flip(x, 3),
    "reshape": lambda x: topi.reshape(x, (x.shape[3], 8, x.shape[2])),
    "flatten": nn.flatten,
    "tile": lambda x: topi.tile(x, (1, 2, 2, 3)),
    "repeat": lambda x: topi.repeat(x, 3, 3),
    "broadcast": lambda x: topi.broadcast_to(topi.expand_dims(x, 2), (2, 4, 3, *x.shape[2:])),
    "pack_channels": lambda x: topi.layout_transform(x, "NCHW", "NCHW2c"),
    "depth_to_space": lambda x: nn.depth_to_space(x, 2),
    "take": lambda x: topi.take(x, positions(3, 2), 3, mode="clip"),
    "take_wrapped": lambda x: topi.take(x, positions(5), 2, mode="wrap"),
    "trilu": lambda x: topi.trilu(x, te.const(1, "int32"), True),
    "where": lambda x: topi.where(topi.greater(x, like(x)), x, x + x),
    "sum": lambda x: topi.sum(x, (1, 3)),
    "sum_of_all": topi.sum,
    "max": lambda x: topi.max(x, 2, keepdims=True),
    "min": lambda x: topi.min(x, 3),
    "any": lambda x: topi.any(topi.equal(x, like(x)), 3),
    "argmax": lambda x: topi.argmax(x, 2),
    "argmin": lambda x: topi.argmin(x, 3, select_last_index=True),
    "cumsum": lambda x: topi.cumsum(x, 2),
    "exclusive_cumsum": lambda x: topi.cumsum(x, 3, exclusive=True),
    "matmul": lambda x: topi.matmul(matrix(x), like(x, x.shape[3], 5)),
    "dense": lambda x: nn.dense(matrix(x), like(x, 7, x.shape[3]), like(x, 7)),
    "tensordot": lambda x: topi.tensordot(x, like(x, 4, 3), ((1,), (0,))),
    "conv2d": lambda x: nn.conv2d_nchw(x, like(x, 3, 4, 3, 3), 1, 1, 1),
    "strided_conv2d": lambda x: nn.conv2d_nchw(x, like(x, 3, 4, 2, 3), 2, (2, 1), 2),
    "depthwise_conv2d": lambda x: nn.depthwise_conv2d_nchw(x, like(x, 4, 2, 3, 3), 1, 1, 1),
    "max_pool": lambda x: pool(x, "max"),
    "clip": lambda x: topi.clip(nn.relu(x), 1, 5),
    "cast": lambda x: topi.cast(topi.cast(topi.abs(x), "int16"), "float64"),
}
# These take any type, and static sizes only.
STATIC = {
    "strided_slice": lambda x: topi.strided_slice(x, [0, 3, 1, 9], [2, 0, 6, 0], [1, -1, 2, -3], None),
    "split": lambda x: topi.split(x, [3, 4], 3),
    "pack_with_padding": lambda x: topi.layout_transform(x, "NCHW", "NCHW4w"),
    "space_to_depth": lambda x: nn.space_to_depth(x, 2),
    "space_to_batch": lambda x: nn.space_to_batch_nd(x, [2, 3], [1, 0], [1, 3]),
    "sliding_window": lambda x: topi.sliding_window(x, 2, [2, 3], [2, 2]),
    "gather": lambda x: topi.gather(x, 2, positions(2, 4, 3, 10)),
    "gather_nd": lambda x: topi.gather_nd(x, positions(2, 5)),
    "one_hot": lambda x: topi.one_hot(positions(5, 3), 1, 0, 4, 1, x.dtype),
    "scatter": lambda x: topi.scatter_elements(x, positions(2, 4, 1, 10), like(x, 2, 4, 1, 10), 2, "add"),
    "reverse_sequence": lambda x: topi.reverse_sequence(x, positions(4), 2, 1),
    "scatter_nd": lambda x: topi.scatter_nd(x, positions(2, 1), like(x, 1, 6, 10), "update"),
    "searchsorted": lambda x: topi.searchsorted(like(x, 9), x),
    "einsum": lambda x: topi.einsum("abcd,ed->abec", x, like(x, 3, 10)),
    "batch_matmul": lambda x: nn.batch_matmul(like(x, 2, 5, 9), like(x, 2, 7, 9)),
    "conv1d": lambda x: nn.conv1d_ncw(like(x, 2, 3, 17), like(x, 4, 3, 3), 2, 1),
    "conv2d_nhwc": lambda x: nn.conv2d_nhwc(x, like(x, 3, 3, 10, 8), 1, 1, 1, x.dtype),
    "conv3d": lambda x: nn.conv3d_ncdhw(topi.expand_dims(x, 0), like(x, 2, 2, 2, 3, 3), 1, 1, 1, 1),
    "group_conv2d": lambda x: nn.group_conv2d_nchw(x, like(x, 6, 2, 3, 3), 1, 1, 1, 2),
    "conv2d_transpose": lambda x: nn.conv2d_transpose_nchw(
        x, like(x, 4, 2, 3, 3), (2, 2), 1, x.dtype, (1, 0)
    ),
    "ceil_pool": lambda x: pool(x, "max", ceil_mode=True),
    "cumprod": lambda x: topi.cumprod(x, 0),
    "prod": lambda x: topi.prod(x, 0),
}
# These take floats.
REAL = {
    "average_pool": lambda x: pool(x, "avg", count_include_pad=False),
    "adaptive_pool": lambda x: nn.adaptive_pool(x, (4, 3), "avg"),
    "global_pool": lambda x: nn.global_pool(x, "avg"),
    "softmax": nn.softmax,
    "log_softmax": lambda x: nn.log_softmax(x, 1),
    "fast_softmax": lambda x: nn.fast_softmax(topi.cast(x, "float32")),
    "rms_norm": lambda x: nn.rms_norm(x, like(x, x.shape[3]), [3]),
    "layer_norm": lambda x: nn.layer_norm(x, like(x, x.shape[3]), like(x, x.shape[3]), [3]),
    "lrn": lambda x: nn.lrn(x, 3),
    "nearest": lambda x: resize(x, "nearest_neighbor", "asymmetric"),
    "nearest_at_ties": lambda x: resize(x, "nearest_neighbor", "align_corners", (11, 19)),
    "round": lambda x: te.compute(x.shape, lambda *at: te.round(x[at])),
    "bilinear": lambda x: resize(x, "linear"),
    "bicubic": lambda x: resize(x, "cubic", "align_corners"),
    "upsampling": lambda x: nn.upsampling(x, 2, 3),
    "grid_sample": lambda x: image.grid_sample(x, like(x, 2, 2, 3, 5) / 7),
    "activations": lambda x: topi.sigmoid(x) + topi.tanh(x) * topi.erf(x) + nn.leaky_relu(x, 0.1),
    "logarithms": lambda x: topi.log(topi.abs(x) + 1) + topi.log2(x * x + 1) + topi.rsqrt(x * x + 1),
    "trigonometry": lambda x: topi.sin(x) + topi.cos(x) + topi.atan(x) + topi.power(topi.abs(x), like(x) / 4),
    "roundings": lambda x: [f(x / 2) for f in (topi.round, topi.floor, topi.ceil, topi.trunc, topi.sign)],
    "classes": lambda x: [f(x / like(x)) for f in (topi.isnan, topi.isinf, topi.isfinite)],
    "float_remainders": lambda x: [f(x, topi.abs(like(x)) + 1) for f in (topi.mod, topi.floor_mod)],
}
# These take integers.
WHOLE = {
    "bits": lambda x: topi.bitwise_xor(topi.right_shift(x, 1), topi.bitwise_not(topi.left_shift(x, 2))),
    "divisions": lambda x: [f(x, topi.abs(like(x)) + 1) for f in (topi.divide, topi.floor_divide, topi.mod)],
    "fixed_point": lambda x: [topi.fixed_point_multiply(topi.cast(x, "int32"), 3**19, s) for s in (-1, 5)],
    "reinterpret": lambda x: topi.reinterpret(topi.cast(topi.abs(x), "int32"), "float32"),
}
OPERATORS = GENERAL | STATIC | REAL | WHOLE


class Variant(NamedTuple):
    dtype: str = "float32"
    size_type: str = "int32"
    symbolic: bool = False

    def __str__(self):
        return f"{self.dtype}-{'symbolic' if self.symbolic else 'static'}-{self.size_type}"


def variants(name):
    floats, integers = ["float32", "float64"], ["int32", "uint8", "int64", "int8"]
    dtypes = floats if name in REAL else integers if name in WHOLE else [*floats, "float16", *integers]
    kinds = (
        [False]
        if name in STATIC or name in ("upsampling", "nearest", "nearest_at_ties", "grid_sample")
        else [False, True]
    )
    dtypes = ["float32"] if name == "layer_norm" else dtypes  # TVM has none for float64.
    return [Variant(d, size, symbolic) for d in dtypes for size in ("int32", "int64") for symbolic in kinds]


def prim_func(operator, variant=Variant(), shape=SHAPE):  # noqa: B008
    sizes = [te.const(n, variant.size_type) for n in shape]
    if variant.symbolic:
        sizes[2:] = te.var("h", variant.size_type), te.var("w", variant.size_type)
    result = operator(te.placeholder(sizes, variant.dtype, name="X"))
    outputs = [result] if isinstance(result, te.Tensor) else list(result)
    return te.create_prim_func([*_inputs(outputs), *outputs])


def _inputs(tensors):
    found = {}
    for tensor in tensors:
        is_input = isinstance(tensor.op, te.PlaceholderOp)
        found |= dict.fromkeys([tensor] if is_input else _inputs(tensor.op.input_tensors))
    return list(found)
