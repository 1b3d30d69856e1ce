"""The transforms for GPUs: the host's side of stages.cl."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from math import log2, prod

from clconv.device import Device
from clconv.integers import ceil_div, ceil_power_of_two, floor_power_of_two
from clconv.ops.fft.form import Form, Transform
from clconv.ops.limits import plain_group_size
from clconv.plan import Work

RADICES = (24, 20, 16, 15, 12, 10, 8, 6, 5, 4, 3, 2)
SMALL_RADIX, USUAL_RADIX, LARGE_RADIX = 12, 16, 24
MOST_STAGES = 4
# Each length is a program of its own, so there are only five in an octave.
LENGTHS = sorted(odd * 2**power for odd in (1, 3, 5, 9, 15) for power in range(1, 15) if odd * 2**power >= 4)
ROW_MULTIPLE = 8  # items, so that rows start on a boundary of the cache's lines
ROW_ITEMS = 16  # work-items along a row, whose accesses then fill such a line
MOST_GROUP_SIZE, LEAST_GROUP_SIZE = 512, 128
LEAST_ACCESS_BYTES, ACCESS_BYTES = 32, 128  # that a work-group takes of each row, in a pass across them
LINE_BYTES, SPARE_BYTES = 96, 64  # of local memory beside the panel: for each line, and for the group
TALLY_ITEMS = 2  # that a last pass may keep there for each work-item, in complex numbers
USUAL_BYTES = 48 * 1024  # of local memory; with more, too few work-groups run at once
RUN_LANES = 8
SCATTERING = 4  # a guess at how many times slower a pass is whose array lies across its lines
BOTH_WAYS = 1.5  # how long a pass with both transforms takes, where one with either takes 1


@dataclass(frozen=True)
class Stages(Form):
    """Butterflies of up to `radix` items."""

    radix: int
    local_bytes: int
    most_group_size: int
    folder = "stages"

    def __str__(self) -> str:
        return f"radices up to {self.radix}"

    def lengths(self, axis: int) -> list[int]:
        return lengths_of(self, axis)

    def radices(self, length: int, across: bool) -> tuple[int, ...]:
        """A long line takes larger ones, where work-groups may be large. A short row takes smaller ones."""
        is_long = self.most_group_size == MOST_GROUP_SIZE and length > self.radix * MOST_GROUP_SIZE // 2
        most = LARGE_RADIX if is_long else self.radix
        return radices_of(length, most if across else min(most, max(5, length // ROW_ITEMS)))

    def transform(self, length: int, across: bool) -> Transform:
        radices, width = self.radices(length, across), self.width(length, across)
        stages = *radices[:-1], *[1] * (MOST_STAGES - len(radices)), radices[-1]
        sizes = {"WIDTH": width, "ACROSS": int(across), "LANES": RUN_LANES}
        return Transform(
            self.defines | sizes | {f"RADIX_{number}": radix for number, radix in enumerate(stages)},
            width,
            width * length // radices[0],
            width * self.line_bytes(length, across) + SPARE_BYTES,
            tuple((radix, prod(radices[number:])) for number, radix in enumerate(radices[:-1], 1)),
        )

    def line_bytes(self, length: int, across: bool) -> int:
        first, *_, last = self.radices(length, across)
        panel = (length + (0 if last % 2 else length // last)) * self.item_bytes
        return panel if across else panel + LINE_BYTES + TALLY_ITEMS * length // first * self.item_bytes

    def width(self, length: int, across: bool) -> int:
        """The lines of a work-group, or 0 if too few fit."""
        items, nbytes = length // self.radices(length, across)[0], self.line_bytes(length, across)
        fitting = min(self.most_group_size // items, (self.local_bytes - SPARE_BYTES) // nbytes)
        least = LEAST_ACCESS_BYTES // self.item_bytes if across else 1
        wanted = max(
            ceil_power_of_two(ceil_div(LEAST_GROUP_SIZE, items)), ACCESS_BYTES // self.item_bytes * across
        )
        usual = max(USUAL_BYTES // nbytes, 2 * least if across else 1)
        return floor_power_of_two(min(wanted, usual, fitting)) if fitting >= least else 0

    def item_cost(self, length: int, across: bool, in_one_pass: bool) -> float:
        return (BOTH_WAYS if in_one_pass else 2) / efficiency_of(self, length, across)

    def work(self, length: int, across: bool, transforms: int, nbytes: int, scattered: bool) -> Work:
        radices = self.radices(length, across)
        items, words = radices[0], self.item_bytes // 4
        slowing = (SCATTERING if scattered else 1) * (BOTH_WAYS if transforms > 1 else 1)
        return Work(
            multiplies=transforms * items * (3 * log2(length) + 4 * len(radices)),
            overhead=100 + items * (3 * transforms * len(radices) + (8 if across else 40)),
            waits=2 + transforms,
            registers=words * items + 48,
            traffic_bytes=nbytes,
            efficiency=efficiency_of(self, length, across) / slowing,
        )


@cache
def efficiency_of(form: Stages, length: int, across: bool) -> float:
    """The bandwidth that a pass reaches, over that of the device data. The figures are fitted on an H100."""
    transform, radices = form.transform(length, across), form.radices(length, across)
    access = min(1, transform.width * form.item_bytes / ACCESS_BYTES) if across else 1
    room, busy = min(1, USUAL_BYTES / transform.local_bytes), len(radices) / turns_of(radices)
    return float(1.2 * access**0.13 * room**0.1 * busy**0.8 * 0.97 ** len(radices))


def turns_of(radices: tuple[int, ...]) -> float:
    """How long the stages take, where the first takes 1. Work-items idle in a turn that is not full."""
    return sum(ceil_div(radices[0], each) * each / radices[0] for each in radices)


@cache
def radices_of(length: int, most: int) -> tuple[int, ...]:
    """Few stages, in which few work-items idle. There are none if the length needs too many."""

    def cost(radices: tuple[int, ...]) -> float:
        return len(radices) + turns_of(radices) + radices[0] / 1000

    allowed = [each for each in RADICES if each <= most and length % each == 0]
    choices = (
        each for count in range(2, 1 + MOST_STAGES) for each in combinations_with_replacement(allowed, count)
    )
    return min((each for each in choices if prod(each) == length), key=cost, default=())


@cache
def lengths_of(form: Stages, axis: int) -> list[int]:
    whole = (each for each in LENGTHS if axis < 2 or each % ROW_MULTIPLE == 0)
    fitting = (each for each in whole if each * form.item_bytes <= form.local_bytes)
    return [1] * (axis == 0) + [
        each for each in fitting if form.radices(each, axis < 2) and form.width(each, axis < 2)
    ]


def stagings(device: Device, real: str) -> list[Form]:
    limits = device.local_bytes, min(MOST_GROUP_SIZE, device.max_group_size)
    radices = USUAL_RADIX, LARGE_RADIX if real == "float32" else SMALL_RADIX
    return [Stages(real, 1, plain_group_size(device), radix, *limits) for radix in radices]
