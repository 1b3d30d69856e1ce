"""What a check finds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """`error` is relative to the reference. `fault` says why the result is wrong, if it is."""

    error: float
    outputs: int
    fault: str | None
