"""The GEMM cores: `tiled` for any device, `mma` for tensor cores, and `vector` for CPUs.

Each takes a `Product`, and divides it by its own kind of `Tile`. The first two are kernels: their `multiply`
launches one with the operands of a `Binding`, which meet it as interface.cl describes. The third is a
function that a CPU's task calls on operands in its cache.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

from clconv.integers import ceil_div
from clconv.plan import Buffer, Launch, Work


class Access(NamedTuple):
    """How an operand or the result moves between memories."""

    vector: int = 4  # neighbouring items that move together
    across_columns: bool = False  # whether those of b run along the terms, or those of c along the rows
    cost: float = 1  # the instructions that it takes, as the core counts them
    general_vector: int | None = None  # what stays aligned in any shape, where `vector` is owed to this one
    straddles: bool = False  # whether what a step reads side by side lies across cache lines
    in_bulk: bool = False  # whether an operand is laid out so that a step takes a few long copies
    staged: bool = True  # whether c passes through local memory

    def in_any_shape(self) -> Self:
        return self._replace(vector=self.general_vector) if self.general_vector else self


class Product(NamedTuple):
    """`matrices` products of `rows` x `terms` by `terms` x `cols`, with each sum cut into `parts`."""

    matrices: int
    rows: int
    cols: int
    terms: int
    a: Access = Access()
    b: Access = Access()
    c: Access = Access()
    parts: int = 1

    def in_any_shape(self) -> Self:
        return self._replace(b=self.b.in_any_shape(), c=self.c.in_any_shape())

    def steps(self, step: int) -> int:
        """Those of one part, for this many terms in each."""
        return ceil_div(self.terms, step * self.parts)


def filled_parts(parts: int, terms: int, step: int) -> int:
    """Parts are whole steps, so the last ones may be empty. The tiled core would read past the end there."""
    return ceil_div(terms, ceil_div(terms, step * parts) * step)


@dataclass(frozen=True)
class Tile:
    """The piece of the result that is summed at once."""

    rows: int
    cols: int

    def count(self, rows: int, cols: int) -> int:
        return ceil_div(rows, self.rows) * ceil_div(cols, self.cols)


class Binding(NamedTuple):
    """The kernel file that gives a core its operands, and what that file needs."""

    file: str
    defines: Mapping[str, int | str]
    extents: Mapping[str, int]
    arguments: tuple[Buffer | int | None, ...]
    traffic_bytes: int


def launch(
    product: Product,
    binding: Binding,
    tile: Tile,
    step: int,
    *,
    defines: Mapping[str, int | str],
    group_size: int,
    local_bytes: int,
    work: Work,
) -> Launch:
    """A core's launch, with the names of interface.cl added to its own `defines`."""
    return Launch(
        binding.file,
        "multiply",
        stage="gemm",
        defines={
            **binding.defines,
            **defines,
            "TILE_ROWS": tile.rows,
            "TILE_COLS": tile.cols,
            "STEP": step,
            "B_VECTOR": product.b.vector,
            "C_VECTOR": product.c.vector,
        },
        extents={
            **binding.extents,
            "ROWS": product.rows,
            "COLS": product.cols,
            "TERMS": product.terms,
            "PARTS": product.parts,
            "PART_TERMS": product.steps(step) * step,
        },
        arguments=binding.arguments,
        groups=tile.count(product.rows, product.cols) * product.matrices * product.parts,
        group_size=group_size,
        local_bytes=local_bytes,
        work=work,
    )
