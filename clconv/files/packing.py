"""netCDF's conventions for values that are stored as small integers, or are missing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clconv.files.tensor import Tensor

MISSING = ("_FillValue", "missing_value")
ATTRIBUTES = ("scale_factor", "add_offset", "_Unsigned", *MISSING)


@dataclass(frozen=True)
class Packing:
    scale: float = 1.0
    offset: float = 0.0
    unsigned: bool = False
    missing: tuple[float, ...] = ()  # as they are stored

    @classmethod
    def of(cls, attributes: Mapping[str, Any], dtype: np.dtype[Any]) -> Self | None:
        """None where the stored values are the true ones. A ValueError names an attribute that is wrong."""

        def numbers(name: str, most: int) -> NDArray[Any]:
            values = np.ravel(attributes.get(name, ()))
            if values.dtype.kind not in "iuf" or len(values) > most:
                raise ValueError(name)
            return values

        if dtype.kind not in "iuf":
            return None
        scale, offset = (
            numbers("scale_factor", 1).prod(dtype=float),
            numbers("add_offset", 1).sum(dtype=float),
        )
        unsigned = dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() in ("true", "b'true'")
        # Writers often give these a wider type than the data's, or leave the sign out.
        given = np.concatenate([numbers(name, 16).astype(float) for name in MISSING])
        with np.errstate(all="ignore"):
            typed = given.astype(dtype) if dtype.kind == "f" else given
        packing = cls(float(scale), float(offset), unsigned, tuple(typed[~np.isnan(typed)].tolist()))
        return None if packing == cls() else packing

    def unpack(self, stored: NDArray[Any]) -> NDArray[np.float64]:
        whole = stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored
        values = np.asarray(whole.astype(np.float64) * self.scale + self.offset)
        for each in self.missing:
            values[(stored == each) | (whole == each)] = np.nan
        return values


def annotated(tensor: Tensor, attributes: Mapping[str, Any]) -> Tensor:
    try:
        packing = Packing.of(attributes, tensor.dtype)
    except ValueError as wrong:
        return replace(
            tensor, value_fault=f"has a {wrong} that is not a number. Mend or delete that attribute."
        )
    return replace(tensor, packing=packing, note="packed, or with fill cells") if packing else tensor
