"""Fast convolutions and transposes on any OpenCL device."""

from typing import TYPE_CHECKING

from clconv.errors import Error

if TYPE_CHECKING:
    from clconv.api import conv, devices, transpose

__all__ = ["Error", "conv", "devices", "transpose"]


def __getattr__(name: str) -> object:
    # NumPy is imported on first use, which keeps `clconv --help` quick.
    if name not in __all__:
        raise AttributeError(f"module 'clconv' has no attribute {name!r}")
    from clconv import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
