"""Estimate how long a plan takes, from each launch's counts and the rates in rates.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources

from clconv.device import Device
from clconv.integers import ceil_div
from clconv.plan import Launch, Plan

# The limits overlap, but not fully: they add up as a norm of this order.
OVERLAP = 3


@dataclass(frozen=True)
class Rates:
    """One section of rates.toml, which explains the fields."""

    lanes: int
    instruction_ns: float
    alone_instruction_ns: float
    wait_ns: float
    unit_gb_per_s: float
    launch_us: float
    build_ms: float
    strided_passes: float
    unit_registers: int
    unit_local_bytes: int
    unit_items: int
    kernels: dict[str, list[float]]


@cache
def rates_for(device_type: str) -> Rates:
    sections = tomllib.loads(resources.files(__package__).joinpath("rates.toml").read_text(encoding="utf-8"))
    return Rates(**sections["cpu" if device_type == "cpu" else "gpu"])


def launch_ms(launch: Launch, device: Device, rates: Rates) -> float:
    """The busiest compute unit is bound by its instructions, by stalls that nothing hides, or by memory."""
    work = launch.work
    multiply_weight, overhead_weight = rates.kernels.get(launch.file, (1, 1))
    instructions = work.multiplies * multiply_weight + work.overhead * overhead_weight
    bundles = ceil_div(launch.group_size, rates.lanes)
    items = bundles * rates.lanes
    groups = ceil_div(launch.groups, device.compute_units)
    resident = min(
        rates.unit_items // items,
        rates.unit_registers // (items * max(1, work.registers)),
        rates.unit_local_bytes // max(1, launch.local_bytes),
    )
    rounds = ceil_div(groups, max(1, resident))
    limits_ns = (
        groups * bundles * instructions * rates.instruction_ns,
        rounds * (instructions * rates.alone_instruction_ns + work.waits * rates.wait_ns),
        work.traffic_bytes / (work.efficiency * rates.unit_gb_per_s * device.compute_units),
    )
    total_ns: float = sum(limit**OVERLAP for limit in limits_ns) ** (1 / OVERLAP)
    return rates.launch_us * 1e-3 + total_ns * 1e-6


def plan_ms(plan: Plan, device: Device) -> float:
    rates = rates_for(device.type)
    return sum(launch_ms(launch, device, rates) for launch in plan.launches)


def strided_ms(nbytes: int, device: Device) -> float:
    """What a convolution loses on tensors of this size whose width is not their last axis."""
    rates = rates_for(device.type)
    return rates.strided_passes * nbytes / (rates.unit_gb_per_s * device.compute_units) * 1e-6


def build_ms(plan: Plan, device: Device) -> float:
    return len({launch.file for launch in plan.launches}) * rates_for(device.type).build_ms
