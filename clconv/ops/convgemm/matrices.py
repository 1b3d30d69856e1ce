"""How a convolution's tensors look as matrices: the extents of weights.cl, windows.cl and output.cl."""

from collections.abc import Iterable
from functools import lru_cache

from clconv.ops.tensors import tensors_of
from clconv.problem import Conv


def adjoining(axes: Iterable[tuple[int, int]]) -> int:
    """How many items lie side by side from the start, given (extent, pitch) from the fastest axis on."""
    run = 1
    for extent, pitch in axes:
        if extent > 1 and pitch != run:
            break
        run *= extent
    return run


def quads_adjoin(problem: Conv, pitch: dict[str, int]) -> bool:
    """Whether every four output positions are aligned neighbours in a tensor with these pitches."""
    extents = [problem.batch, *(axis.outputs for axis in problem.volume)]
    return adjoining(zip(reversed(extents), (pitch[letter] for letter in "whdn"), strict=True)) % 4 == 0


@lru_cache(maxsize=8)
def matrix_extents(problem: Conv) -> dict[str, int]:
    tensors = tensors_of(problem)
    extents = [problem.group_channels, *(axis.taps for axis in problem.volume)]
    term_axes = zip(reversed(extents), (tensors.weight_pitch[letter] for letter in "whdi"), strict=True)
    return tensors.extents | {
        "TERMS": problem.terms,
        "POSITIONS": problem.batch * problem.plane,
        "PADDED": int(any(axis.padded > axis.size for axis in problem.axes)),
        "TERMS_ADJOIN": int(adjoining(term_axes) == problem.terms),
        "QUADS_ADJOIN": int(quads_adjoin(problem, tensors.out_pitch)),
    }


def weight_cost(extents: dict[str, int]) -> int:
    """The instructions that weights.cl takes for one value, roughly."""
    return 16 if not extents["TERMS_ADJOIN"] else 8 if extents["TERMS"] % 4 else 3


def output_cost(extents: dict[str, int]) -> int:
    """The instructions that output.cl takes for one value, roughly."""
    return 2 if extents["QUADS_ADJOIN"] else 12
