"""Judge results against NumPy, for `--check`."""

from clconv.reference.conv import check
from clconv.reference.transpose import check_transpose
from clconv.reference.verdict import Check

__all__ = ["Check", "check", "check_transpose"]
