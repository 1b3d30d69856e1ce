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


def is_pointwise(problem: Conv) -> bool:
    """Whether each output position reads just the input position of the same number."""
    return all(axis.taps == axis.stride == 1 and axis.before == axis.after == 0 for axis in problem.axes)


def adjoining_positions(problem: Conv, pitch: dict[str, int]) -> int:
    """How many output positions at a time are aligned neighbours in a tensor with these pitches."""
    extents = [problem.batch, *(axis.outputs for axis in problem.volume)]
    return adjoining(zip(reversed(extents), (pitch[letter] for letter in "whdn"), strict=True))


@lru_cache(maxsize=8)
def matrix_extents(problem: Conv, channels_last: bool = False) -> dict[str, int]:
    tensors = tensors_of(problem)
    extents = dict(
        zip("idhw", [problem.group_channels, *(axis.taps for axis in problem.volume)], strict=True)
    )
    term_axes = (
        (extents[each], tensors.weight_pitch[each]) for each in ("iwhd" if channels_last else "whdi")
    )
    return tensors.extents | {
        "TERMS": problem.terms,
        "POSITIONS": problem.batch * problem.plane,
        "PADDED": int(any(max(axis.before, axis.after) > 0 for axis in problem.axes)),
        "TERMS_ADJOIN": int(adjoining(term_axes) == problem.terms),
        "OUTPUT_IN_LINE": int(problem.layout.removeprefix("c").removesuffix("c") == f"n{problem.space}"),
        "QUADS_ADJOIN": int(adjoining_positions(problem, tensors.out_pitch) % 4 == 0),
    }


def weight_cost(extents: dict[str, int]) -> int:
    """The instructions that weights.cl takes for one value, roughly."""
    return 16 if not extents["TERMS_ADJOIN"] else 8 if extents["TERMS"] % 4 else 3


def output_cost(extents: dict[str, int]) -> int:
    """The instructions that output.cl takes for one value, roughly."""
    return 2 if extents["QUADS_ADJOIN"] else 12
