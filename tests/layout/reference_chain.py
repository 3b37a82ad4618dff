"""Pad, tile, pad, a computation, crop, untile, crop: 25 elements in rows of 7, padded to 8."""

import textwrap

from tests.support.kernels import function


def pack(source, tag, pad="0", row_pad=None):
    """Defines `x{tag}`, which is 4 by 8."""
    filler, row_filler = (
        'T.undef("float32")' if value == "undef" else f"T.float32({value})" for value in (pad, row_pad or pad)
    )
    return f"""
long{tag} = T.alloc_buffer((28,), "float32")
rows{tag} = T.alloc_buffer((4, 7), "float32")
x{tag} = T.alloc_buffer((4, 8), "float32")
for i0 in range(28):
    with T.block("pad_1d"):
        i = T.axis.spatial(28, i0)
        long{tag}[i] = T.if_then_else(i < 25, {source}[i], {filler})
for i, j in T.grid(4, 7):
    rows{tag}[i, j] = long{tag}[i * 7 + j]
for i, j in T.grid(4, 8):
    x{tag}[i, j] = T.if_then_else(j < 7, rows{tag}[i, j], {row_filler})
"""


def unpack(target, tag, assumed=None):
    """Reads `y{tag}`."""
    first, second = (
        f"T.assume({where} or {cell} == T.float32({assumed}))" if assumed else ""
        for where, cell in [("j < 7", f"y{tag}[i, j]"), ("i < 25", f"flat{tag}[i]")]
    )
    return f"""
cropped{tag} = T.alloc_buffer((4, 7), "float32")
flat{tag} = T.alloc_buffer((28,), "float32")
{first}
for i, j in T.grid(4, 7):
    cropped{tag}[i, j] = y{tag}[i, j]
for i in range(28):
    flat{tag}[i] = cropped{tag}[i // 7, i % 7]
{second}
for i in range(25):
    {target}[i] = flat{tag}[i]
"""


def elementwise(formula):
    return lambda tag: (
        f"""
y{tag} = T.alloc_buffer((4, 8), "float32")
for i, j in T.grid(4, 8):
    y{tag}[i, j] = {formula.replace("$", f"x{tag}[i, j]")}
"""
    )


def opaque(formula):
    """The same values, from loops that nothing can look into."""
    return lambda tag: (
        f"""
y{tag} = T.alloc_buffer((4, 8), "float32")
for i, j in T.grid(4, 8):
    y{tag}[3 - i, j] = {formula.replace("$", f"x{tag}[3 - i, j]")}
"""
    )


def mixing(tag):
    """Every cell depends on the bits of all the padding."""
    return f"""
y{tag} = T.alloc_buffer((4, 8), "float32")
for i, j, p, q in T.grid(4, 8, 4, 8):
    y{tag}[i, j] += x{tag}[p, q] * (i + q + 1) + T.copysign(T.float32(1), x{tag}[p, q])
"""


def chain(*layers):
    """Each layer is (pad value, computation, the value that it assumes of what it crops)."""
    names = ["x", *[f"between{k}" for k in range(1, len(layers))], "y"]
    text = "".join(f'{name} = T.alloc_buffer((25,), "float32")\n' for name in names[1:-1])
    for k, (pad, computation, assumed) in enumerate(layers):
        text += pack(names[k], k, pad) + computation(k) + unpack(names[k + 1], k, assumed)
    return function("x: float32[25]; y: float32[25]", textwrap.dedent(text))
