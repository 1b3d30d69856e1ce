"""The launches of chains.cl: save some words, and then move lines along the chains that their holes start."""

from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

from clconv.integers import ceil_div, ceil_power_of_two, even_share, floor_power_of_two, round_up
from clconv.ops.transpose.array import CACHE_LINE, Array, scratch
from clconv.plan import Launch, Work
from clconv.problem import Step

SERIAL_PIECE_BYTES = 2**14
BAND_BYTES = 16  # of local memory, for each work-item's find
LEAST_TEAM, MOST_TEAM = 32, 256
LEAST_SPACING = 8  # of cuts; closer ones would only add traffic
GOLDEN = (5**0.5 - 1) / 2  # the fraction that is farthest from all ratios


class Grid(NamedTuple):
    """Lines lie in runs of `lines`, which start `pitch` items apart."""

    lines: int
    pitch: int


@dataclass(frozen=True)
class Lines:
    """The geometry of lines.cl, counting items."""

    length: int
    down: int
    side: int
    across: int
    source: Grid
    target: Grid
    margin: int = 0


class Sharing(NamedTuple):
    """How the work is shared out: see follow.cl. `piece` and `span` count words."""

    piece: int
    span: int
    team: int
    depth: int
    group_size: int


def launches(array: Array, step: Step, lines: Lines, at_once: int | None = None) -> list[Launch] | None:
    """Move the lines of `at_once` matrices at a time, unless their margins overflow the scratch space."""
    at_once = at_once or step.batch
    spare_bytes = array.scratch_bytes // at_once - lines.margin * step.item_bytes
    if spare_bytes < 0:
        return None
    # A margin moves item by item. Otherwise only lines matter, and a word may hold several items.
    units = (
        [1] if lines.margin else [lines.length, lines.source.pitch, lines.target.pitch, step.rows * step.cols]
    )
    word = array.word(*(items * step.item_bytes for items in units))
    sharing = sharing_for(array, step, lines, word)
    extents = array.extents(word) | geometry(step, lines, word)
    pieces = lines.down * lines.side * lines.across * ceil_div(extents["LINE"], sharing.piece)
    cuts, cut_rate = cuts_among(pieces, spare_bytes // (sharing.piece * word))
    saved_words = cuts * sharing.piece + extents["MARGIN_WORDS"]
    share = sharing.piece if sharing.span > 1 else 1
    extents |= {"PIECE": sharing.piece, "CUTS": cuts, "CUT_RATE": cut_rate}
    defines = array.defines(word) | {"SPAN": sharing.span, "TEAM": sharing.team, "DEPTH": sharing.depth}

    # The speed follows the bytes that stay together. With a margin, each link may part a piece's chains.
    if lines.margin:
        together = word * extents["LINE"] * saved_words / extents["MATRIX_WORDS"]
        efficiency = {1: 0.26, 2: 0.34}.get(word, 0.42) * together / (together + 60)
    else:
        efficiency = (0.88 if word == 16 else 0.75) * word * sharing.piece / (word * sharing.piece + 160)
        efficiency *= 1 if array.serial or is_aligned(step, lines) else 0.94

    def slab(first: int) -> list[Launch]:
        matrices = min(at_once, step.batch - first)
        chain_groups = ceil_div(matrices * ceil_div(saved_words, share) * sharing.team, sharing.group_size)
        search_groups = ceil_div(matrices * pieces, sharing.group_size)
        # The last searches start well before the end.
        stride = 1 + 3 * chain_groups // (4 * search_groups or 1)
        move = Launch(
            "transpose/chains.cl",
            "move_lines",
            "move lines",
            defines,
            extents | {"MATRICES": matrices, "SEARCH_GROUPS": search_groups, "SEARCH_STRIDE": stride},
            (*array.arguments(), scratch(at_once * saved_words * word), first),
            groups=search_groups + chain_groups,
            group_size=sharing.group_size,
            work=Work.of_moving(matrices * step.matrix_bytes, efficiency),
            local_bytes=BAND_BYTES * sharing.group_size,
        )
        saving = Work.of_moving(matrices * saved_words * word, efficiency=0.4)
        save = replace(move, kernel="save_words", stage="save", groups=chain_groups, work=saving)
        return [save, move] if saved_words else [move]

    return [launch for first in range(0, step.batch, at_once) for launch in slab(first)]


def is_aligned(step: Step, lines: Lines) -> bool:
    """Whether the lines are whole cache lines."""
    return all(items * step.item_bytes % CACHE_LINE == 0 for items in (lines.length, lines.source.pitch))


def geometry(step: Step, lines: Lines, word: int) -> dict[str, int]:
    lengths = {
        "LINE": lines.length,
        "SOURCE_PITCH": lines.source.pitch,
        "TARGET_PITCH": lines.target.pitch,
        "MATRIX_WORDS": step.rows * step.cols,
        "MARGIN_WORDS": lines.margin,
    }
    return {name: items * step.item_bytes // word for name, items in lengths.items()} | {
        "DOWN": lines.down,
        "SIDE": lines.side,
        "ACROSS": lines.across,
        "SOURCE_RUN": lines.source.lines,
        "TARGET_RUN": lines.target.lines,
        "ROWS": step.rows,
        "COLS": step.cols,
        "ITEM": ceil_div(step.item_bytes, word),
    }


def sharing_for(array: Array, step: Step, lines: Lines, word: int) -> Sharing:
    """The sizes were measured on an NVIDIA H200, and on Zen 3 cores."""
    line = lines.length * step.item_bytes // word

    def group_size(wanted: int) -> int:
        return array.group_size(min(wanted, floor_power_of_two(array.device.local_bytes // BAND_BYTES)))

    def scaled(usual: int) -> int:
        return int(array.sizes.pieces * usual)

    def even_piece(most: int) -> int:
        return min(line, round_up(even_share(line, most), CACHE_LINE // word))

    if array.serial:  # which leaves margins to slide.cl
        span = scaled(SERIAL_PIECE_BYTES) // word
        return Sharing(even_piece(span), span, team=1, depth=0, group_size=1)
    if not lines.margin and 2 * line >= LEAST_TEAM:
        # Lines land on each other exactly, so a whole group keeps in step. Narrow pieces share the work out
        # best, but each one's ends waste part of a cache line unless they are aligned.
        aligned = is_aligned(step, lines)
        piece = even_piece(min(scaled(2048 if aligned else 4096) // word, 4 * group_size(MOST_TEAM)))
        span = max(LEAST_TEAM, ceil_power_of_two(piece))
        team = group_size(min(MOST_TEAM, max(LEAST_TEAM, span * max(word, 4) // 16)))
        return Sharing(piece, span, team, depth=12 if word == 16 else 8, group_size=team)
    most = scaled(1536)
    if lines.down == lines.across:
        # Near a square, lines slide along themselves, and a chain creeps on until it meets a cut.
        most = min(most, max(128, 32 * abs(step.rows - step.cols) * step.item_bytes // word))
    return Sharing(even_piece(most), span=1, team=1, depth=12, group_size=group_size(128))


def cuts_among(pieces: int, affordable: int) -> tuple[int, int]:
    """The number of cuts, and their rate in lines.cl."""
    if not affordable or pieces < LEAST_SPACING:
        return 0, 0
    spacing = max(LEAST_SPACING, ceil(pieces / affordable - GOLDEN)) + GOLDEN
    rate = int(2**32 / spacing)
    return ceil_div((pieces - 1) * rate + 1, 2**32) if rate else 0, rate
