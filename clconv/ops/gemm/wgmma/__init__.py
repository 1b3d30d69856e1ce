"""The GEMM core on tensor cores in which four warps, a warpgroup, multiply together."""

from collections.abc import Sequence
from dataclasses import replace

from clconv.device import Device
from clconv.integers import ceil_div, round_up
from clconv.ops import gemm
from clconv.ops.gemm import mma
from clconv.ops.gemm.mma.arithmetic import CHUNK_BYTES, SCHEDULERS, STEP_BYTES, Arithmetic
from clconv.ops.gemm.mma.tilings import WARP
from clconv.ops.gemm.wgmma.tilings import SMALLEST, SMALLEST_TURNED, TILINGS, WARPGROUP, Tiling
from clconv.plan import Launch, Unsupported, Work

TENSOR_MAPS = "tma"  # the feature
MAP_BYTES = 128
SWIZZLE_BYTES = 1024  # a stage starts at a multiple
LEAST_STAGES = 3
PIECES = (64, 32)
DEALT_COST = 16  # the instructions that store a lane's own chunk of rows
# In clocks, as fitted on an H200:
CHUNK_CLOCKS = 0.23  # of local memory, for each of the loader's copies
STRADDLE_CLOCKS = 0.19  # more, for one that straddles cache lines
READ_CLOCKS = 1.1  # for each line that the tensor cores read
GATHER_CLOCKS = 2.2  # and for each instruction by which a warpgroup reads b
FETCH_CLOCKS = 2.75  # of the cache, for each line
REFETCH_CLOCKS = 1.3  # more, for one that straddles
FINDING_CLOCKS = 1.3  # of the loader, for each instruction of one of its work-items
PAUSE_CLOCKS = 290  # of a warpgroup between two steps' products
SLOT_CLOCKS = 4.9  # and for each of its instructions there
TILE_CLOCKS, START_CLOCKS = 915, 1800


class Core(mma.Core[Tiling]):
    name = "wgmma"
    needs = "the warpgroups of NVIDIA's compute capability 9.0"
    local_bytes = 226 * 1024
    copies_in_bulk = True
    into_workspace = gemm.Access(4)

    def tilings_for(self, arithmetic: Arithmetic) -> Sequence[Tiling]:
        return TILINGS[arithmetic]

    def general_tiling(self, arithmetic: Arithmetic, staged: bool = True) -> Tiling:
        return SMALLEST if staged and SMALLEST in TILINGS[arithmetic] else SMALLEST_TURNED

    def storing(self, staged: gemm.Access, tiling: Tiling, arithmetic: Arithmetic, rows: int) -> gemm.Access:
        """Lanes store chunks of rows by themselves. Split floats may need mending, in local memory."""
        chunk = CHUNK_BYTES // arithmetic.item_bytes
        if tiling.turned and staged.across_columns and rows % chunk == 0 and not arithmetic.adds:
            return gemm.Access(chunk, across_columns=True, cost=DEALT_COST, staged=False)
        return staged

    def misfit(self, product: gemm.Product, tiling: Tiling, arithmetic: Arithmetic) -> Unsupported | None:
        if arithmetic.item_bytes == 4 and product.a.vector < 4:
            return Unsupported(
                "prepares its first operand in chunks of 16 bytes, and it does not lie in those"
            )
        if not product.b.across_columns and tiling.cols % arithmetic.step:
            return Unsupported(f"needs tiles of a multiple of {arithmetic.step} columns for this input")
        return None

    def launch(
        self,
        product: gemm.Product,
        binding: gemm.Binding,
        tiling: Tiling,
        device: Device,
        arithmetic: Arithmetic,
    ) -> Launch:
        """Results go out in the widest pieces that cost no stage."""
        pieces = (each for each in PIECES if tiling.width % each == 0)
        fitting = {each: self.fitted(product, tiling, arithmetic, each) for each in pieces}
        piece = max(fitting, key=lambda each: fitting[each][0].stages)
        tiling, local_bytes = fitting[piece]
        launch = super().launch(product, binding, tiling, device, arithmetic)
        tiles, groups = launch.groups, min(launch.groups, tiling.residents * device.compute_units)
        defines = {
            "A_IN_BULK": int(product.a.in_bulk),
            "WIDTH": tiling.width,
            "TURNED": int(tiling.turned),
            "MULTIPLIERS": tiling.lanes,
            "WARP_COLS" if tiling.turned else "WARP_ROWS": 16,
            "PIECE": piece,
            "LINES_CHUNKS": piece_bytes(product, piece) // CHUNK_BYTES,
            "LOCAL_CHUNKS": local_bytes // CHUNK_BYTES,
        }
        return replace(
            launch,
            defines={"B_IN_PATCHES": 0, "IN_BOXES": 0, "SHARED_TAPS": 1, **launch.defines, **defines},
            extents={**launch.extents, "TILES": tiles, "TILE_STRIDE": groups},
            groups=groups,
            group_size=tiling.lanes + WARPGROUP * mma.is_native(device),
            local_bytes=local_bytes,
        )

    def fitted(
        self, product: gemm.Product, tiling: Tiling, arithmetic: Arithmetic, piece: int
    ) -> tuple[Tiling, int]:
        """The tiling with the stages that fit, and its local memory."""
        room = self.local_bytes // tiling.residents
        while True:
            nbytes = self.operand_bytes(product, tiling, arithmetic)
            nbytes += tiling.warpgroups * piece_bytes(product, piece) + tiling.stages * CHUNK_BYTES
            if nbytes <= room or tiling.stages == LEAST_STAGES:
                return tiling, nbytes
            tiling = replace(tiling, stages=tiling.stages - 1)

    def operand_bytes(self, product: gemm.Product, tiling: Tiling, arithmetic: Arithmetic) -> int:
        return tiling.stages * self.stage_bytes(product, tiling, arithmetic)

    def stage_bytes(self, product: gemm.Product, tiling: Tiling, arithmetic: Arithmetic) -> int:
        if not (arithmetic.preparing or arithmetic.adds):  # in panels, which need no padding
            return (tiling.rows + tiling.cols) * STEP_BYTES
        rests = tiling.rows * STEP_BYTES * (arithmetic.planes - 1)
        return round_up(super().stage_bytes(product, tiling, arithmetic) + rests, SWIZZLE_BYTES)

    def step_counts(
        self, product: gemm.Product, tiling: Tiling, arithmetic: Arithmetic
    ) -> tuple[float, float]:
        """The lines of b that a step fetches, and the instructions by which a work-item reads it back."""
        loads = 0 if not arithmetic.preparing else 1 if product.b.across_columns else 4
        return tiling.cols, loads * tiling.warp_cols / 4

    def step_clocks(
        self, product: gemm.Product, tiling: Tiling, device: Device, arithmetic: Arithmetic, sharing: int
    ) -> float:
        """The slowest sets the pace: the tensor cores, local memory, the cache, the loader or the pauses."""
        a, b = product.a, product.b
        b_lines, reading = self.step_counts(product, tiling, arithmetic)
        own = tiling.sums * arithmetic.slots(self.name, device)
        slots = reading + tiling.warp_cols * arithmetic.preparing + tiling.sums * arithmetic.adds

        a_copies = 0 if a.in_bulk else tiling.rows * arithmetic.step / a.vector
        b_copies = 0 if b.in_bulk else b_lines * arithmetic.step / b.vector
        straddling = a_copies * a.straddles + b_copies * b.straddles
        copying = (a_copies + b_copies) * CHUNK_CLOCKS + straddling * STRADDLE_CLOCKS
        finding = (a_copies * a.cost + b_copies * b.cost) / WARPGROUP
        finding += 0 if a.in_bulk else tiling.rows / 4 * arithmetic.preparing

        # Each block of 64 lines reads itself and the whole second operand, for each kind of product.
        products = sum(count for _, count in arithmetic.products)
        read_lines = products * tiling.rows * tiling.cols * (1 / 64 + 1 / tiling.width)
        fetched_lines = tiling.rows * (arithmetic.planes if a.in_bulk else 1) + b_lines
        refetched_lines = tiling.rows * a.straddles + b_lines * b.straddles
        paces = (
            sharing * own * tiling.warpgroups,
            sharing * (read_lines * READ_CLOCKS + reading * tiling.warpgroups * GATHER_CLOCKS + copying),
            sharing * (fetched_lines * FETCH_CLOCKS + refetched_lines * REFETCH_CLOCKS),
            finding * FINDING_CLOCKS,
            own + PAUSE_CLOCKS + slots * SLOT_CLOCKS,
        )
        clocks: float = sum(each**3 for each in paces) ** (1 / 3)
        return clocks

    def work(
        self,
        product: gemm.Product,
        tiling: Tiling,
        device: Device,
        arithmetic: Arithmetic,
        traffic_bytes: int,
    ) -> Work:
        tiles = tiling.count(product.rows, product.cols) * product.matrices * product.parts
        sharing = min(tiling.residents, ceil_div(tiles, device.compute_units))
        turns, steps = ceil_div(tiles, sharing * device.compute_units), product.steps(arithmetic.step)
        clocks, c = self.step_clocks(product, tiling, device, arithmetic, sharing), product.c

        # The cost model shares each clock among the warps of a compute unit.
        lanes = tiling.lanes + WARPGROUP
        share = SCHEDULERS * WARP / (lanes * sharing)
        return Work(
            multiplies=turns
            * steps
            * arithmetic.step
            * arithmetic.useful
            * tiling.rows
            * tiling.cols
            / lanes,
            slots=turns * (steps * clocks + TILE_CLOCKS) * share,
            overhead=START_CLOCKS * share,
            waits=2,
            registers=128,
            traffic_bytes=traffic_bytes,
            storing=turns * tiling.sums * c.cost / c.vector * tiling.lanes / lanes,
        )


def piece_bytes(product: gemm.Product, piece: int) -> int:
    """A warpgroup's lines of results.cl, whichever way they run."""
    return product.c.staged * 4 * max(64 * (piece + 8), piece * (64 + 4))


CORE = Core()
