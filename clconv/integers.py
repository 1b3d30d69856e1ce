"""Divide and round whole numbers."""


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def even_share(total: int, most: int) -> int:
    """The size of the fewest equal pieces, of at most `most`, that cover `total`."""
    return ceil_div(total, ceil_div(total, max(1, most)))


def floor_power_of_two(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def ceil_power_of_two(number: int) -> int:
    return floor_power_of_two(2 * number - 1)
