"""Take what callers pass for an array."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from clconv.errors import InputError

if TYPE_CHECKING:
    from clconv.runtime.arrays import DeviceArray


def as_operand(name: str, value: Any) -> NDArray[Any] | DeviceArray:
    # Nobody can hold a device array without having imported its module, which is slow to import.
    module = sys.modules.get("pyopencl.array")
    if module and isinstance(value, module.Array):
        return value  # type: ignore[no-any-return]
    if np.ma.is_masked(value):
        raise InputError(
            f"The mask of the {name} would be ignored. Fill it first, as with .filled(numpy.nan)."
        )
    try:
        return np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} cannot be read as an array: {error}") from error
