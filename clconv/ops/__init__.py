"""The solver registry. A new algorithm is one folder and one line here."""

from typing import Any

from clconv.ops.convgemm.explicit import ExplicitConvgemm
from clconv.ops.convgemm.implicit import ImplicitConvgemm
from clconv.ops.convgemm.mma import MmaConvgemm
from clconv.ops.convgemm.vector import VectorConvgemm
from clconv.ops.direct.depthwise import DepthwiseDirect
from clconv.ops.direct.tiled import TiledDirect
from clconv.ops.direct.vector import VectorDirect
from clconv.ops.phases import ByPhases
from clconv.ops.stencil.solvers import DirectStencil, SeparableStencil
from clconv.ops.transpose.solvers import (
    AnyShapeTranspose,
    CopyTranspose,
    FactorTranspose,
    SkinnyTranspose,
    SquareTranspose,
    StepwiseTranspose,
)
from clconv.ops.winograd.fused import FusedWinograd
from clconv.ops.winograd.mma import MmaWinograd
from clconv.ops.winograd.staged import StagedWinograd
from clconv.ops.winograd.vector import VectorWinograd
from clconv.plan import Solver
from clconv.problem import Conv, Filter, Problem, Transpose, TransposedConv

CONV_SOLVERS: tuple[Solver[Conv, Any], ...] = (
    TiledDirect(),
    DepthwiseDirect(),
    VectorDirect(),
    ExplicitConvgemm(),
    ImplicitConvgemm(),
    MmaConvgemm(),
    VectorConvgemm(),
    StagedWinograd(),
    FusedWinograd(),
    MmaWinograd(),
    VectorWinograd(),
)
SOLVERS: dict[type[Problem], tuple[Solver[Any, Any], ...]] = {
    Conv: CONV_SOLVERS,
    TransposedConv: tuple(map(ByPhases, CONV_SOLVERS)),
    Filter: (DirectStencil(), SeparableStencil()),
    Transpose: (
        CopyTranspose(),
        SquareTranspose(),
        FactorTranspose(),
        SkinnyTranspose(),
        AnyShapeTranspose(),
        StepwiseTranspose(),
    ),
}
