"""Cut a cross-correlation into blocks for overlap-save: the host's side of lines.cl."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from math import log2, prod
from typing import NamedTuple, Self

from clconv import boxes
from clconv.integers import ceil_div
from clconv.ops.fft.form import Form
from clconv.ops.tensors import per_axis
from clconv.problem import Axis
from clconv.problem.filter import MODES

BATCH_AXES = 4  # before, between and after three filtered axes
MEMBER_AXES = 2
CHOICES = 6  # of the length along an axis; the best few by themselves are compared in all combinations
# On a CPU, each of four doublings of a pair beyond this costs so much more.
CACHED_BYTES, SPILL_COST = 2**20, 0.12


class Side(NamedTuple):
    """An axis, and the items between its neighbours in the input, the output and the taps.

    In the constant mode both ends are padded alike, so a single block's start can also serve as its end.
    """

    axis: Axis = Axis()
    mode: str = "constant"
    in_pitch: int = 0
    out_pitch: int = 0
    tap_pitch: int = 0


class Cut(NamedTuple):
    """Along an axis, a `number` of blocks of `length` items each give `step` outputs of so many `taps`."""

    length: int
    step: int
    number: int
    taps: int

    @property
    def filled(self) -> int:
        return min(self.length, self.step + self.taps - 1)


WHOLE = Cut(1, 1, 1, 1)  # of an axis that is absent


def sides_of(axes: Sequence[Axis], modes: Sequence[str]) -> list[Side]:
    """Of arrays in C order."""
    pitches = (boxes.pitches([getattr(axis, name) for axis in axes]) for name in ("size", "outputs", "taps"))
    return [*map(Side, axes, modes, *pitches)]


def side_extents(sides: Sequence[Side], batches: Sequence[Side]) -> dict[str, int | tuple[int, ...]]:
    batches = (*batches, *[Side()] * BATCH_AXES)[:BATCH_AXES]
    return {
        **per_axis("IN", (side.axis.size for side in sides)),
        **per_axis("OUT", (side.axis.outputs for side in sides)),
        **per_axis("BEFORE", (side.axis.before for side in sides)),
        **per_axis("END", (side.axis.padded for side in sides)),
        **per_axis("MODE", (MODES.index(side.mode) for side in sides)),
        **per_axis("IN_PITCH", (side.in_pitch for side in sides)),
        **per_axis("OUT_PITCH", (side.out_pitch for side in sides)),
        "BATCHES": tuple(side.axis.size for side in batches),
        "IN_BATCH_PITCHES": tuple(side.in_pitch for side in batches),
        "OUT_BATCH_PITCHES": tuple(side.out_pitch for side in batches),
    }


@dataclass(frozen=True)
class Blocks:
    """The `sides` and `cuts` are the depth's, the height's and the width's.

    With a `fold`, the height is the width again, in rows that start so many items apart. A layer has each
    pair once for each of its `members`, which are channels or filters. Blocks whose taps lie along
    the width alone may go `in_one_pass`, with no other transform and no workspace.
    """

    sides: tuple[Side, ...]
    batches: tuple[Side, ...]
    cuts: tuple[Cut, ...]
    form: Form
    fold: int = 0
    in_one_pass: bool = False
    members: tuple[Side, ...] = ()

    @cached_property
    def count(self) -> int:
        return prod(cut.number for cut in self.cuts) * prod(side.axis.size for side in self.batches)

    @property
    def pairs(self) -> int:
        return ceil_div(self.count, 2)

    @property
    def member_count(self) -> int:
        return prod(side.axis.size for side in self.members)

    @property
    def volume(self) -> int:
        return prod(cut.length for cut in self.cuts)

    @property
    def pair_bytes(self) -> int:
        depth, height, width = self.cuts
        return depth.length * (height.length + self.form.in_panels) * width.length * self.form.item_bytes

    @property
    def transformed(self) -> list[int]:
        """The numbers of those axes."""
        return [2] if self.in_one_pass else [at for at, cut in enumerate(self.cuts) if cut.length > 1]

    @property
    def cost(self) -> float:
        """The taps' transform counts as a third of a pair's two. All axes but the height take two passes."""
        form = self.form
        passes = (
            form.item_cost(self.cuts[at].length, at < 2, at == 1 or self.in_one_pass)
            for at in self.transformed
        )
        spilling = min(max(0, log2(self.pair_bytes / CACHED_BYTES)), 4) * form.in_panels
        return (self.pairs + 1 / 3) * self.volume * sum(passes) * (1 + SPILL_COST * spilling)

    def of_taps(self) -> Self:
        """The one block whose input is the taps."""
        sides = (Side(Axis(each.axis.taps), in_pitch=each.tap_pitch) for each in self.sides)
        cuts = (Cut(each.length, each.taps, 1, 1) for each in self.cuts)
        return replace(self, sides=tuple(sides), batches=(), cuts=tuple(cuts))

    @cached_property
    def extents(self) -> dict[str, int | tuple[int, ...]]:
        sides, cuts = self.sides, self.cuts
        members = (*self.members, *[Side()] * MEMBER_AXES)[:MEMBER_AXES]
        return {
            **side_extents(sides, self.batches),
            **per_axis("TAP_PITCH", (side.tap_pitch for side in sides)),
            **per_axis("LENGTH", (cut.length for cut in cuts)),
            **per_axis("STEP", (cut.step for cut in cuts)),
            **per_axis("COUNT", (cut.number for cut in cuts)),
            **per_axis("FILLED", (cut.filled for cut in cuts)),
            **per_axis("TAPS", (cut.taps for cut in cuts)),
            "ALL_TAPS_W": sides[2].axis.taps,
            "BLOCKS": self.count,
            "FOLD": self.fold,
            "MEMBERS": tuple(side.axis.size for side in members),
            "IN_MEMBER_PITCHES": tuple(side.in_pitch for side in members),
            "OUT_MEMBER_PITCHES": tuple(side.out_pitch for side in members),
        }


def parted(sides: Sequence[Side]) -> tuple[list[Side], tuple[Side, ...]]:
    """Those that are filtered, and the batches."""
    filtered = [each for each in sides if each.axis != Axis(each.axis.size)] or [sides[-1]]
    return filtered, merged([each for each in sides if all(each is not other for other in filtered)])


@lru_cache(maxsize=64)
def ways_to_cut(sides: tuple[Side, ...], form: Form, room: int, one_pass: bool) -> list[Blocks]:
    """Those whose pairs fit in `room` bytes, the quickest first. Up to three axes may have taps."""
    filtered, batches = parted(sides)
    if len(filtered) > 1:
        ways = [*unfolded((Side(), *filtered)[-3:], batches, form, room)]
    else:
        ways = [*folded(filtered[0], batches, form, room)]
        ways += unfolded((Side(), batches[0], *filtered), batches[1:], form, room) if batches else ()
        ways += in_one_pass(filtered[0], batches, form) if one_pass else ()
    return sorted((each for each in ways if each.pair_bytes <= room), key=lambda each: each.cost)


def merged(batches: Sequence[Side]) -> tuple[Side, ...]:
    """The innermost first. Neighbours become one axis."""
    found: list[Side] = []
    for side in (each for each in reversed(batches) if each.axis.size > 1):
        size, inner = (found[-1].axis.size, found[-1]) if found else (0, Side())
        if found and (side.in_pitch, side.out_pitch) == (size * inner.in_pitch, size * inner.out_pitch):
            found[-1] = inner._replace(axis=Axis(size * side.axis.size))
        else:
            found.append(side)
    return tuple(found)


def unfolded(sides: tuple[Side, ...], batches: tuple[Side, ...], form: Form, room: int) -> Iterator[Blocks]:
    options = [cuts_of(side, form.lengths(at)) for at, side in enumerate(sides)]
    if all(options):
        # No axis may be so long that the others' shortest would not fit beside it.
        spare = room / Blocks(sides, batches, tuple(map(min, options)), form).pair_bytes
        options = [
            shortlist([cut for cut in each if cut.length <= spare * min(each).length]) for each in options
        ]
    return (Blocks(sides, batches, cuts, form) for cuts in product(*options))


def folded(side: Side, batches: tuple[Side, ...], form: Form, room: int) -> Iterator[Blocks]:
    """A signal as rows that overlap. Taps that would fill more than half of a row are folded too."""
    taps, outputs, fitting = side.axis.taps, side.axis.outputs, form.lengths(2)
    # One length in each octave. On a CPU, powers of two would crowd a few of the cache's sets.
    odd_part = 5 if form.in_panels else 1
    for length in (
        fitting[0],
        *(each for each in fitting if each // (each & -each) == odd_part),
        fitting[-1],
    ):
        row_taps = min(taps, length // 2)
        fold = length - row_taps + 1 if row_taps == taps else row_taps
        rows, tap_rows = ceil_div(outputs, fold), ceil_div(taps, fold)
        height = Side(Axis(rows + tap_rows - 1, tap_rows))
        heights = [each for each in form.lengths(1) if each < room // (length * form.item_bytes)]
        for cut in shortlist(cuts_of(height, heights)):
            yield Blocks(
                (Side(), height, side), batches, (WHOLE, cut, Cut(length, fold, 1, row_taps)), form, fold
            )


def in_one_pass(side: Side, batches: tuple[Side, ...], form: Form) -> Iterator[Blocks]:
    """A block has a line for each lane: pieces of one signal, or else neighbours in a batch."""

    def lines(count: int) -> Cut:
        return Cut(form.lanes, form.lanes, ceil_div(count, form.lanes), 1)

    for cut in cuts_of(side, form.lengths(2)):
        cuts = WHOLE, lines(cut.number), cut._replace(number=1)
        yield Blocks((Side(), Side(Axis(cut.number)), side), batches, cuts, form, cut.step, True)
        if batches:
            cuts = WHOLE, lines(batches[0].axis.size), cut
            yield Blocks((Side(), batches[0], side), batches[1:], cuts, form, 0, True)


def cuts_of(side: Side, lengths: Sequence[int]) -> list[Cut]:
    """For each number of blocks, the shortest that will do."""
    axis, found = side.axis, dict[int, Cut]()
    wrapped = axis.size + max(axis.before, axis.after)
    for length in lengths:
        if 1 in found:
            break
        if side.mode == "constant" and length >= max(wrapped, axis.outputs, axis.taps):
            found[1] = Cut(length, axis.outputs, 1, axis.taps)
        elif length >= axis.taps:
            count = ceil_div(axis.outputs, length - axis.taps + 1)
            found.setdefault(count, Cut(length, ceil_div(axis.outputs, count), count, axis.taps))
    return [*found.values()]


def shortlist(cuts: list[Cut]) -> list[Cut]:
    """Of cuts that grow longer: the shortest, and those that waste less than all before them, thinned out."""
    better: list[Cut] = []
    for cut in cuts:
        if not better or cut.number * cut.length < better[-1].number * better[-1].length or cut.number <= 2:
            better.append(cut)
    while len(better) > CHOICES + 2:
        del better[
            min(range(1, len(better) - 2), key=lambda at: better[at + 1].length / better[at - 1].length)
        ]
    return better
