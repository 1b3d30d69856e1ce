"""The solver registry. A new algorithm is one folder and two lines here.

A command imports only the solvers of its own kind of problem.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from clconv.plan import Solver
from clconv.problem import (
    BiasGradient,
    Compound,
    Conv,
    Deconvolution,
    Filter,
    Pool,
    Problem,
    Transpose,
    TransposedConv,
    WeightGradient,
)

Solvers = tuple[Solver[Any, Any], ...]


def conv_solvers() -> tuple[Solver[Conv, Any], ...]:
    from clconv.ops.convgemm.boxes import BoxConvgemm
    from clconv.ops.convgemm.explicit import ExplicitConvgemm
    from clconv.ops.convgemm.implicit import ImplicitConvgemm
    from clconv.ops.convgemm.last import LastConvgemm
    from clconv.ops.convgemm.mma import MmaConvgemm
    from clconv.ops.convgemm.patches import PatchConvgemm
    from clconv.ops.convgemm.thin import ThinConvgemm
    from clconv.ops.convgemm.vector import VectorConvgemm
    from clconv.ops.direct.depthwise import DepthwiseDirect
    from clconv.ops.direct.last import LastDirect
    from clconv.ops.direct.tiled import TiledDirect
    from clconv.ops.direct.vector import VectorDirect
    from clconv.ops.fft.layers import FftConv
    from clconv.ops.gemm import mma, wgmma
    from clconv.ops.padding import AnyPadding
    from clconv.ops.winograd.fused import FusedWinograd
    from clconv.ops.winograd.mma import MmaWinograd
    from clconv.ops.winograd.staged import StagedWinograd
    from clconv.ops.winograd.vector import VectorWinograd

    solvers: tuple[Solver[Conv, Any], ...] = (
        TiledDirect(),
        DepthwiseDirect(),
        VectorDirect(),
        LastDirect(),
        ExplicitConvgemm(),
        ImplicitConvgemm(),
        MmaConvgemm(mma.CORE),
        MmaConvgemm(wgmma.CORE),
        PatchConvgemm(),
        BoxConvgemm(),
        ThinConvgemm(),
        VectorConvgemm(),
        LastConvgemm(),
        StagedWinograd(),
        FusedWinograd(),
        MmaWinograd(mma.CORE),
        MmaWinograd(wgmma.CORE),
        VectorWinograd(),
        FftConv(),
    )
    return tuple(map(AnyPadding, solvers))


def transposed_conv_solvers() -> Solvers:
    from clconv.ops.phases import ByPhases

    return tuple(map(ByPhases, SOLVERS[Conv]))


def bias_gradient_solvers() -> Solvers:
    from clconv.ops.gradient.direct import DirectGradient, VectorDirectGradient

    return DirectGradient(), VectorDirectGradient()


def weight_gradient_solvers() -> Solvers:
    from clconv.ops.gemm import mma, wgmma
    from clconv.ops.gradient.convgemm import ImplicitGradient, MmaGradient
    from clconv.ops.gradient.vector import VectorGradient
    from clconv.ops.gradient.winograd import WinogradGradient

    gemms: Solvers = ImplicitGradient(), MmaGradient(mma.CORE), MmaGradient(wgmma.CORE), VectorGradient()
    errors = 3e-7, 7e-7, 7e-7, 3e-7
    return *SOLVERS[BiasGradient], *gemms, *map(WinogradGradient, gemms, errors)


def pool_solvers() -> Solvers:
    from clconv.ops.pool import DirectPool, VectorPool

    return DirectPool(), VectorPool()


def filter_solvers() -> Solvers:
    from clconv.ops.fft.solvers import GuardedFft, PlainFft
    from clconv.ops.stencil.solvers import DirectStencil, FusedStencil, SeparableStencil

    return DirectStencil(), SeparableStencil(), FusedStencil(), GuardedFft(), PlainFft()


def deconvolution_solvers() -> Solvers:
    from clconv.ops.deconvolution.solver import RichardsonLucy

    return (RichardsonLucy(),)


def compound_solvers() -> Solvers:
    from clconv.ops.fft.solvers import GuardedFft
    from clconv.ops.stencil.compound import ByKernels
    from clconv.ops.stencil.solvers import DirectStencil, FusedStencil, SeparableStencil

    # A window with no number must sum to exactly 0, which the plain FFT does not promise.
    return (
        ByKernels(DirectStencil()),
        ByKernels(SeparableStencil()),
        ByKernels(FusedStencil()),
        ByKernels(GuardedFft()),
    )


def transpose_solvers() -> Solvers:
    from clconv.ops.transpose import solvers

    return (
        solvers.CopyTranspose(),
        solvers.SquareTranspose(),
        solvers.FactorTranspose(),
        solvers.SkinnyTranspose(),
        solvers.AnyShapeTranspose(),
        solvers.StepwiseTranspose(),
    )


class Registry(Mapping[type[Problem], Solvers]):
    def __init__(self, makers: Mapping[type[Problem], Callable[[], Solvers]]) -> None:
        self._makers = {kind: cache(make) for kind, make in makers.items()}

    def __getitem__(self, kind: type[Problem]) -> Solvers:
        return self._makers[kind]()

    def __iter__(self) -> Iterator[type[Problem]]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


SOLVERS = Registry(
    {
        Conv: conv_solvers,
        TransposedConv: transposed_conv_solvers,
        WeightGradient: weight_gradient_solvers,
        BiasGradient: bias_gradient_solvers,
        Pool: pool_solvers,
        Filter: filter_solvers,
        Compound: compound_solvers,
        Deconvolution: deconvolution_solvers,
        Transpose: transpose_solvers,
    }
)
