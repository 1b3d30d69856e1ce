"""The transforms of F(m, r) along one axis, derived exactly from the interpolation points."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import prod

Matrix = tuple[tuple[Fraction, ...], ...]

# For each number of points, those that come in pairs +p and -p. Infinity is always one more, and zero
# is another where the number is even. Each set came from a search for a low error gain among multiples of
# 1/8, which keep A and B exact or nearly so in float32.
PAIRED_POINTS = {
    3: "5/8",
    4: "1",
    5: "3/8 5/4",
    6: "5/8 3/2",
    7: "1/4 7/8 7/4",
    8: "1/2 1 2",
    9: "1/4 5/8 9/8 9/4",
    10: "3/8 3/4 5/4 5/2",
    11: "1/4 1/2 1 11/8 11/4",
    12: "3/8 3/4 1 3/2 11/4",
}
MOST_POINTS = max(PAIRED_POINTS)


@dataclass(frozen=True)
class Transforms:
    """`outputs = output @ ((weights @ taps) * (input @ window))`: the usual A', G and B'."""

    input: Matrix
    weights: Matrix
    output: Matrix


def polynomial_with(roots: Iterable[Fraction]) -> tuple[Fraction, ...]:
    """The coefficients, lowest power first."""
    zero, coefficients = Fraction(0), [Fraction(1)]
    for root in roots:
        coefficients = [
            a - root * b for a, b in zip([zero, *coefficients], [*coefficients, zero], strict=True)
        ]
    return tuple(coefficients)


def evaluation(points: list[Fraction], coefficients: int) -> Matrix:
    """The matrix that evaluates a polynomial at each point, and then at infinity."""
    powers = range(coefficients)
    at_infinity = tuple(Fraction(power == coefficients - 1) for power in powers)
    return (*(tuple(point**power for power in powers) for point in points), at_infinity)


@cache
def transforms(outputs: int, taps: int) -> Transforms:
    """Toom-Cook multiplication, transposed. Lagrange's denominators go to G, which runs least often."""
    if outputs == 1:  # the plain sum, which neither saves nor errs
        identity = tuple(tuple(Fraction(i == j) for j in range(taps)) for i in range(taps))
        return Transforms(identity, identity, ((Fraction(1),) * taps,))
    count = outputs + taps - 1
    points = [Fraction(0)] * (count % 2 == 0)
    points += [sign * Fraction(point) for point in PAIRED_POINTS[count].split() for sign in (1, -1)]
    others = [[other for other in points if other != point] for point in points]
    denominators = [prod(point - other for other in rest) for point, rest in zip(points, others, strict=True)]
    return Transforms(
        input=(*((*polynomial_with(rest), Fraction(0)) for rest in others), polynomial_with(points)),
        weights=tuple(
            tuple(value / denominator for value in row)
            for row, denominator in zip(evaluation(points, taps), [*denominators, 1], strict=True)
        ),
        output=tuple(zip(*evaluation(points, outputs), strict=True)),
    )
