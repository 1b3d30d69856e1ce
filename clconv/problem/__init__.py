"""The problems that solvers take: frozen, validated, and without the data."""

from clconv.problem.conv import AXIS_NAMES, SPACE, Axis, Conv
from clconv.problem.transpose import Step, Transpose

__all__ = ["AXIS_NAMES", "SPACE", "Axis", "Conv", "Problem", "Step", "Transpose"]

Problem = Conv | Transpose
