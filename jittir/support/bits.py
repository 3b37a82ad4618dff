"""Rounding to powers of two."""


def floor_power_of_two(n: int) -> int:
    """The greatest power of two that is at most `n`. Never less than 1, so it is safe as a count."""
    return 1 << (max(n, 1).bit_length() - 1)


def ceil_power_of_two(n: int) -> int:
    """The least power of two that is at least `n`."""
    return floor_power_of_two(2 * n - 1)
