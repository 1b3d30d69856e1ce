"""What solvers may know of a device. Plain facts, so plans can be made and tested with no hardware."""

import json
from dataclasses import dataclass, field
from typing import Literal, Self


@dataclass(frozen=True)
class MatrixInstruction:
    """One that passed its probe. `rate` counts a compute unit's multiply-adds in a clock, as measured."""

    name: str
    type: str
    shape: str
    rate: int


@dataclass(frozen=True)
class Device:
    """An OpenCL device's identity and limits."""

    name: str
    type: Literal["gpu", "cpu", "accelerator"]
    vendor: str
    platform: str
    driver: str
    compute_units: int
    memory_bytes: int
    max_buffer_bytes: int
    local_bytes: int
    max_group_size: int
    features: tuple[str, ...]
    vector_bytes: int  # of a register
    cache_bytes: int  # on a CPU, the second level's for one core
    matrix_instructions: tuple[MatrixInstruction, ...] = field(default=(), kw_only=True)

    def __hash__(self) -> int:
        return hash((self.name, self.memory_bytes))  # on every call's path

    @property
    def is_pocl(self) -> bool:
        return self.platform == "Portable Computing Language"

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Load a recorded device: one entry of `clconv devices --json`."""
        record = json.loads(text)
        facts = {name: record[name] for name in cls.__dataclass_fields__ if name in record}
        facts["features"] = tuple(facts["features"])
        listed = facts.get("matrix_instructions", ())
        facts["matrix_instructions"] = tuple(MatrixInstruction(**each) for each in listed)
        return cls(**facts)


@dataclass(frozen=True)
class DeviceStatus(Device):
    """A device of this machine. `error` says why it could not build and run a kernel."""

    index: int
    usable: bool
    default: bool
    error: str | None
