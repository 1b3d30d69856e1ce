"""The forms of arithmetic.cl, and what each costs on a device's tensor cores."""

from typing import NamedTuple

from clconv.device import Device

STEP_BYTES = 128
CHUNK_BYTES = 16
SCHEDULERS = 4  # of a compute unit; each starts one instruction a clock
SLICE_TERMS = {"fp16": 16, "bf16": 16, "tf32": 8}


class Arithmetic(NamedTuple):
    name: str
    item_bytes: int
    run: int
    products: tuple[tuple[str, float], ...]  # of each type, for each slice and each fragment of the sums
    adds: float = 0  # for each step and each sum
    preparing: float = 0  # instructions for each word of an operand
    useful: float = 1  # the share of the terms that are not rests

    @property
    def step(self) -> int:
        return STEP_BYTES // self.item_bytes

    @property
    def planes(self) -> int:
        """Of a prepared operand: see stepwise.cl."""
        return 2 if self is SPLIT_FLOATS else 1

    def slots(self, instruction: str, device: Device) -> float:
        """The ordinary instructions that take as long as one sum's products in one step."""
        rates = {each.type: each.rate for each in device.matrix_instructions if each.name == instruction}
        return sum(
            count * SCHEDULERS * 128 * SLICE_TERMS[type] / rates[type] for type, count in self.products
        )


HALVES = Arithmetic("HALVES", 2, 1, (("fp16", 1),))
BFLOATS = Arithmetic("BFLOATS", 2, 1, (("bf16", 1),))
ROUNDED = Arithmetic("ROUNDED", 4, 1, (("tf32", 1),), preparing=1)
SPLIT_FLOATS = Arithmetic("SPLIT_FLOATS", 4, 4, (("tf32", 1), ("bf16", 1)), adds=1, preparing=4)
SPLIT_HALVES = Arithmetic("SPLIT_HALVES", 2, 4, (("fp16", 1.5),), adds=2, useful=0.5)

ARITHMETIC = {"fp32": SPLIT_FLOATS, "tf32": ROUNDED, "fp16": HALVES, "bf16": BFLOATS}
