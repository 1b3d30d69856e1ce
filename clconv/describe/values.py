"""Check single arguments. Messages name them by their flags."""

import operator
import sys
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from clconv.errors import InputError, one_of


class Shaped(Protocol):
    """An array, or the header of one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...


def choice(flag: str, given: object, allowed: Sequence[str]) -> str:
    """One of the allowed words, in any letter case."""
    word = str(given).strip().lower()
    if word not in allowed:
        raise InputError(f"{flag} takes {one_of(allowed)}, not {given!r}.")
    return word


def whole_number(flag: str, given: Any, least: int, most: int = sys.maxsize) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise InputError(f"{flag} takes whole numbers, not {given!r}.") from None
    if not least <= number <= most:
        span = f"from {least}" if number < least else f"up to {most}"
        raise InputError(f"{flag} takes numbers {span}, not {number}.")
    return number


def listed(given: Any) -> list[Any]:
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]
