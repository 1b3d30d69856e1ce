"""The GEMM cores on tensor cores: what both share, and the one in which each warp multiplies by itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from clconv.device import Device
from clconv.ops import gemm
from clconv.ops.gemm.mma.arithmetic import (
    CHUNK_BYTES,
    SPLIT_FLOATS,
    SPLIT_HALVES,
    STEP_BYTES,
    Arithmetic,
)
from clconv.ops.gemm.mma.tilings import GENERAL_TILING, TILINGS, Tiling
from clconv.ops.limits import plan_within
from clconv.plan import Launch, Plan, Unsupported, Work

COPY_SLOTS = 8  # copying a chunk takes about as long as this many ordinary instructions
PADDING_BYTES = 1024  # in a step of b that runs along the columns; see stages.cl

AnyTiling = TypeVar("AnyTiling", bound=Tiling)


def is_native(device: Device) -> bool:
    return "nvidia" in device.vendor.lower()


def primitives(device: Device) -> dict[str, int]:
    """The define of primitives.cl. Other makers' devices come here only in tests, and get the twins."""
    return {"NATIVE": int(is_native(device))}


class Core(ABC, Generic[AnyTiling]):
    """Its `name` is that of its instruction, of the device's feature, and of its kernel files."""

    name: str
    needs: str
    # The driver reports 48 KiB, but builds kernels that declare more. The probe confirms this.
    local_bytes: int
    copies_in_bulk = False
    into_workspace: gemm.Access  # how it best stores plain floats along the columns

    @abstractmethod
    def tilings_for(self, arithmetic: Arithmetic) -> Sequence[AnyTiling]: ...

    @abstractmethod
    def general_tiling(self, arithmetic: Arithmetic, staged: bool = True) -> AnyTiling:
        """For launches that are not specialised. It suits small jobs, which stay so longest."""

    @abstractmethod
    def work(
        self,
        product: gemm.Product,
        tiling: AnyTiling,
        device: Device,
        arithmetic: Arithmetic,
        traffic_bytes: int,
    ) -> Work: ...

    def refusal(self, device: Device, precision: str) -> Unsupported | None:
        if self.name not in device.features:
            return Unsupported(f"needs {self.needs}")
        return Unsupported("has no float64") if precision == "fp64" else None

    def misfit(self, product: gemm.Product, tiling: AnyTiling, arithmetic: Arithmetic) -> Unsupported | None:
        return None

    def sparing(self, tiling: AnyTiling) -> AnyTiling:
        """One that leaves more of local memory to the cache."""
        return tiling

    def storing(
        self, staged: gemm.Access, tiling: AnyTiling, arithmetic: Arithmetic, rows: int
    ) -> gemm.Access:
        """How a result is best stored, which could be `staged` so."""
        return staged

    def general(self) -> "Core[AnyTiling]":
        return self

    def plan(
        self, device: Device, launches: Iterable[Launch], suits_layout: bool = False
    ) -> Plan | Unsupported:
        return plan_within(replace(device, local_bytes=self.local_bytes), launches, suits_layout)

    def multiply(
        self,
        product: gemm.Product,
        binding: gemm.Binding,
        tiling: AnyTiling,
        device: Device,
        arithmetic: Arithmetic,
    ) -> Launch | Unsupported:
        """An access costs what it takes to find one vector."""
        if misfit := self.misfit(product, tiling, arithmetic):
            return misfit
        small = self.general_tiling(arithmetic, product.c.staged)
        general = self.general().launch(product.in_any_shape(), binding, small, device, arithmetic)
        return self.launch(product, binding, tiling, device, arithmetic).with_general(general)

    def launch(
        self,
        product: gemm.Product,
        binding: gemm.Binding,
        tiling: AnyTiling,
        device: Device,
        arithmetic: Arithmetic,
    ) -> Launch:
        stage_bytes = self.stage_bytes(product, tiling, arithmetic)
        lines_bytes = product.c.staged * 4 * (tiling.rows + 4) * (tiling.cols + 8)  # of results.cl
        local_bytes = max(tiling.stages * stage_bytes, lines_bytes)
        return gemm.launch(
            product,
            binding,
            tiling,
            arithmetic.step,
            defines={
                **primitives(device),
                "ARITHMETIC": arithmetic.name,
                "RUN": arithmetic.run,
                "WARP_ROWS": tiling.warp_rows,
                "WARP_COLS": tiling.warp_cols,
                "STAGES": tiling.stages,
                "STAGE_CHUNKS": stage_bytes // CHUNK_BYTES,
                "LOCAL_CHUNKS": local_bytes // CHUNK_BYTES,
                "A_VECTOR": product.a.vector,
                "B_ALONG_TERMS": int(product.b.across_columns),
                "C_ALONG_ROWS": int(product.c.across_columns),
                "C_STAGED": int(product.c.staged),
            },
            group_size=tiling.lanes,
            local_bytes=local_bytes,
            work=self.work(product, tiling, device, arithmetic, binding.traffic_bytes),
        )

    def stage_bytes(self, product: gemm.Product, tiling: AnyTiling, arithmetic: Arithmetic) -> int:
        """One step of stages.cl."""
        operands = (tiling.rows + tiling.cols) * STEP_BYTES
        if arithmetic is SPLIT_HALVES:
            return operands + 4 * tiling.cols
        return operands + PADDING_BYTES * (not product.b.across_columns)


class WarpCore(Core[Tiling]):
    name = "mma"
    needs = "NVIDIA's tensor cores, from compute capability 8.0 on"
    local_bytes = 96 * 1024
    into_workspace = gemm.Access(2, staged=False)

    def tilings_for(self, arithmetic: Arithmetic) -> Sequence[Tiling]:
        """A whole run of fragments leaves no registers for the largest blocks."""
        return [each for each in TILINGS if arithmetic.run == 1 or each.sums <= 64]

    def general_tiling(self, arithmetic: Arithmetic, staged: bool = True) -> Tiling:
        return GENERAL_TILING

    def sparing(self, tiling: Tiling) -> Tiling:
        return replace(tiling, stages=2)

    def work(
        self,
        product: gemm.Product,
        tiling: Tiling,
        device: Device,
        arithmetic: Arithmetic,
        traffic_bytes: int,
    ) -> Work:
        a, b, c = product.a, product.b, product.c
        steps, sums = product.steps(arithmetic.step), tiling.sums
        straddling = b.straddles and (b.across_columns or b.vector > 1)
        lines = tiling.rows + tiling.cols * (1 + straddling)  # of the cache
        words = tiling.warp_rows + tiling.warp_cols  # that a work-item reads in a step
        finding = (
            (tiling.rows * a.cost / a.vector + tiling.cols * b.cost / b.vector)
            * arithmetic.step
            / tiling.lanes
        )
        return Work(
            multiplies=steps * arithmetic.step * sums * arithmetic.useful,
            slots=steps * sums * arithmetic.slots(self.name, device),
            overhead=steps * (sums * arithmetic.adds + words * arithmetic.preparing + finding),
            waits=2 + steps / (tiling.stages - 1),
            registers=min(255, 2 * sums + 40 + words * (arithmetic is SPLIT_FLOATS)),
            traffic_bytes=traffic_bytes,
            storing=sums * c.cost / c.vector,
            scattered=steps * lines * STEP_BYTES / CHUNK_BYTES / tiling.lanes * COPY_SLOTS,
        )


CORE = WarpCore()
