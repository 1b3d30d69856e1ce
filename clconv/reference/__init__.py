"""Judge results against NumPy, for `--check`."""

from clconv.reference.conv import Expected, check
from clconv.reference.transpose import check_transpose
from clconv.reference.verdict import Check

__all__ = ["Check", "Expected", "check", "check_transpose"]
