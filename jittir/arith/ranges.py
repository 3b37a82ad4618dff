"""Interval arithmetic for the operations on integer values, before their results wrap."""

from __future__ import annotations

import operator


def range_of(op: str, left: tuple[int, int], right: tuple[int, int]) -> tuple[int, int] | None:
    """The least and greatest result over unbounded integers, if known. A unary operator has only `left`."""
    (low, high), (least, most) = left, right
    magnitude = max(-low, high)
    match op:
        case "neg" | "invert":
            return -high - (op == "invert"), -low - (op == "invert")
        case "abs":
            return 0, magnitude
        case "add" | "sub" | "mul" | "min" | "max":
            function = {"min": min, "max": max}.get(op) or getattr(operator, op)
        case "mul_high":
            products = [x * y >> 16 for x in left for y in right]
            return min(products), max(products)
        case "floordiv" | "truncdiv" if least > 0 and (op == "floordiv" or low >= 0):
            function = operator.floordiv
        case "shl" | "shr" if 0 <= least <= most <= 64:
            function = operator.lshift if op == "shl" else operator.rshift
        case "floordiv" | "truncdiv" | "shr":
            return (min(low, 0), max(high, 0)) if least >= 0 else (-magnitude, magnitude)
        case "floormod" if least >= 0:
            return 0, max(most - 1, 0)
        case "floormod" | "truncmod":
            largest = max(-least - 1, most - 1, 0)
            return 0 if op == "truncmod" and low >= 0 else -largest, largest
        case "and" if low >= 0 or least >= 0:
            return 0, min(top for bottom, top in (left, right) if bottom >= 0)
        case "and" | "or" | "xor":
            limit = 1 << max(high, most, ~low, ~least).bit_length()
            return 0 if min(low, least) >= 0 else -limit, limit - 1
        case _:
            return None
    corners = [function(x, y) for x in left for y in right]
    return min(corners), max(corners)
