"""How each supported op is written.

A format is a sequence of `%operand`, `!type`, `#list` in square brackets (`?#list` if it may be missing),
`(#list)` in round ones, SPECIAL parts that the parser knows, and words that stand for themselves. Bars
separate clauses, and a clause whose first word has a `?` is optional. Attributes may come before any part.
"""

from __future__ import annotations


def _table(*rows: tuple[str, str, str]) -> dict[str, str]:
    return {
        f"{dialect}.{name}": format_
        for dialects, names, format_ in rows
        for dialect in dialects.split()
        for name in names.split()
    }


_BINARY = (
    "add sub mul divs divu ceildivs ceildivu floordivs rems remu mins minu maxs maxu shl shrs shru and or xor"
)
_FLAGS = "?exact | ?nneg | ?overflow FLAGS"
_SLICE = "#offsets #sizes #strides"
_TILES = (
    "?outer_dims_perm = #order | inner_dims_pos = #axes inner_tiles = #tiles into %dest : !source -> !dest"
)

ARITHMETIC_FORMATS = _table(
    ("index", _BINARY, "%left , %right"),
    ("index", "cmp", "LITERAL ( %left , %right )"),
    ("index", "casts castu", "%value : !operands to !result"),
    ("arith", " ".join(f"{name}i" for name in _BINARY.split()), f"%left , %right | {_FLAGS} | : !operands"),
    ("arith", "cmpi", "LITERAL , %left , %right : !operands"),
    ("arith", "select", "%condition , %left , %right : !operands"),
    ("arith", "index_cast index_castui extsi extui trunci", f"%value | {_FLAGS} | : !operands to !result"),
    ("affine", "apply min max", "MAP (#dims) ?#symbols"),
)

FORMATS = ARITHMETIC_FORMATS | _table(
    ("tensor", "extract_slice", f"%source {_SLICE} : !source to !result"),
    ("memref", "subview", f"%source {_SLICE} : !source to !result"),
    ("tensor", "insert_slice", f"%source into %dest {_SLICE} : !source into !dest"),
    ("tensor memref", "cast", "%source : !source to !result"),
    ("tensor memref", "collapse_shape", "%source GROUPS : !source into !result"),
    ("tensor memref", "expand_shape", "%source GROUPS | ?output_shape #sizes | : !source into !result"),
    ("tensor memref", "dim", "%source , %axis : !source"),
    ("tensor", "pad", "%source | ?nofold | low #low high #high REGION : !source to !result"),
    ("tensor", "yield", "%fill : !fill"),
    ("tensor", "concat", "dim (#axis) SOURCES -> !result"),
    ("tensor", "empty", "(#sizes) : !result"),
    ("tensor", "splat", "%fill ?#sizes : !result"),
    ("memref", "alloc", "(#sizes) ?#symbols | ?alignment = LITERAL | : !result"),
    ("memref", "copy", "%source , %dest : !source to !dest"),
    ("memref", "transpose", "%source BARE_MAP : !source to !result"),
    ("tensor linalg", "pack", f"%source | ?padding_value ( %fill : !fill ) | {_TILES}"),
    ("tensor linalg", "unpack", f"%source | {_TILES}"),
    ("linalg", "transpose", "ins ( %source : !source ) outs ( %dest : !dest ) permutation = #order"),
    ("linalg", "copy", "ins ( %source : !source ) outs ( %dest : !dest ) | ?-> !result"),
    ("linalg", "fill", "ins ( %fill : !fill ) outs ( %dest : !dest ) | ?-> !result"),
    ("bufferization", "to_tensor", "%source | ?restrict | ?writable | : !source | ?to !result"),
    ("bufferization", "to_memref", "%source | ?read_only | : !result | ?to !result"),
    ("bufferization", "to_buffer", "%source | ?read_only | : !source to !result"),
    ("arith index", "constant", "LITERAL | ?: !result"),
    ("index", "bool.constant", "LITERAL"),
)
