"""Carry out one filter."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from clconv import reference, selector
from clconv.device import Device
from clconv.job.call import Settled
from clconv.job.windowed import Array, WindowedJob, as_stored, converting
from clconv.plan import Plan
from clconv.problem import Filter, Taps

if TYPE_CHECKING:
    from clconv.runtime.context import Context


class FilterJob(WindowedJob[Filter]):
    def __init__(
        self,
        problem: Filter,
        context: Context,
        wanted: selector.Constraint,
        device: Device | None = None,
        *,
        taps: Taps,
    ) -> None:
        super().__init__(problem, context, wanted, device)
        self.taps = taps
        self._unpaid: float | None = None  # seconds of work, until which the general form serves

    def next_plan(self, repeat: int) -> Plan:
        """People try one sigma after another, so constants must earn their build, as in a prepared call.

        Whoever times or tunes a job wants its best kernels at once.
        """
        from clconv.runtime.kernels import seconds_to_specialise

        plan = self.chosen.plan
        if not plan.specialised or repeat > 1 or self.ranking.records == "user":
            return plan
        if self._unpaid is None:
            self._unpaid = seconds_to_specialise(self.context, plan)
        self._unpaid -= self.chosen.estimate_ms / 1e3
        return replace(plan, specialised=self._unpaid <= 0)

    def parameters(self) -> Mapping[str, Array]:
        name = "factors" if self.chosen.solver.algo == "separable" else "weights"
        return {name: packed_taps(self.problem, self.taps, name)}

    def check(self, x: Array, result: Array, share: float = 1) -> reference.Check:
        return reference.filtered(self.problem, x, self.taps, share).judge(result, self.chosen.accuracy.bound)


def packed_taps(problem: Filter, taps: Taps, name: str) -> Array:
    """The `factors` of a plan that filters each axis by itself, or the `weights` of the whole kernel."""
    return as_stored("kernel or --cval", problem.packed(taps, passes=name == "factors"), problem.real)


def whole_taps(problem: Filter, kernel: Array, flips: bool, outside: float) -> Array:
    """The same `weights` for a plain filter, straight from a caller's kernel."""
    weights = np.frombuffer(Settled((kernel.size + 1) * problem.sum_bytes), problem.real)
    is_exact = kernel.dtype == weights.dtype and not outside
    with nullcontext() if is_exact else converting("kernel or --cval", problem.real):
        weights[:-1] = kernel.reshape(-1)[:: -1 if flips else 1]
        weights[-1] = np.float64(outside)
    return weights
