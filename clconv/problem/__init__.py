"""The problems that solvers take: frozen, validated, and without the data."""

from clconv.problem.conv import AXIS_NAMES, PRECISIONS, SPACE, Axis, Conv, Precision
from clconv.problem.transpose import Step, Transpose
from clconv.problem.transposed import TransposedAxis, TransposedConv

__all__ = [
    "AXIS_NAMES",
    "PRECISIONS",
    "SPACE",
    "Axis",
    "Conv",
    "Precision",
    "Problem",
    "Step",
    "Transpose",
    "TransposedAxis",
    "TransposedConv",
]

Problem = Conv | Transpose
