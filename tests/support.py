"""What several test files share: a reference that owes nothing to the product, and a guarded runner."""

import os
import signal
import sys
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import special

from clconv.device import Device
from clconv.integers import round_up
from clconv.ops import SOLVERS
from clconv.ops.gemm import mma, wgmma
from clconv.plan import Unsupported
from clconv.problem import Axis, Conv, Epilogue, TransposedAxis, TransposedConv
from clconv.runtime import programs
from clconv.runtime.executor import Executor
from clconv.runtime.opencl import cl

ROOT = Path(__file__).parents[1]
RECORDED = sorted(path.stem for path in (ROOT / "tests" / "devices").glob("*.json"))
CONV_SOLVERS = [each for each in SOLVERS[Conv] if each.algo != "fft"]  # which test_fft.py has
FOR_ANY_EXTENTS = [each for each in CONV_SOLVERS if not each.name.endswith(("-patches", "-boxes"))]
GUARD_BYTES = 4096  # a multiple of any device's alignment for sub-buffers

WINDOWS = sys.platform == "win32"
CRASH = "status 0xC0000005" if WINDOWS else "signal 9"

needs_posix = pytest.mark.skipif(WINDOWS, reason="it needs POSIX's signals, links, modes or the like")
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it counts bytes as Linux does")
may_lose_metadata = pytest.mark.filterwarnings("default:The output cannot hold")


def crash(*_):
    os._exit(0xC0000005 - 2**32) if WINDOWS else os.kill(os.getpid(), signal.SIGKILL)


def recorded_device(name):
    return Device.from_json((ROOT / "tests" / "devices" / f"{name}.json").read_text())


@contextmanager
def begun_npy(path, dtype, shape):
    """A file that has only its header so far."""
    with Path(path).open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield file


def snapshot():
    """Everything under the working folder, with each file's bytes."""
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def as_cpu(device, vector_bytes=16, cache_bytes=2**18, cores=2):
    return replace(
        device, type="cpu", vector_bytes=vector_bytes, cache_bytes=cache_bytes, compute_units=cores
    )


def skip_private_tiles_on_a_gpu(device):
    if device.type == "gpu" and device.platform != "Oclgrind":
        pytest.skip("a GPU would reserve gigabytes for the private tiles of this form")


def layer(batch, channels, filters, size, taps, stride=1, dilation=1, pad=0, **options):
    """A problem. `size` is a tuple, the rest are tuples or one number, and a pad may be a pair."""

    def each(value):
        return value if isinstance(value, tuple) else (value,) * len(size)

    pads = [p if isinstance(p, tuple) else (p, p) for p in each(pad)]
    columns = zip(size, each(taps), each(stride), each(dilation), pads, strict=True)
    space = "dhw"[-len(size) :]
    bias, relu, scale, residual = (options.pop(name, False) for name in ("bias", "relu", "scale", "residual"))
    epilogue = Epilogue(bias, "relu" if relu else "none", scale, residual)
    usual = {"layout": f"nc{space}", "weight_layout": f"oi{space}", "epilogue": epilogue}
    return Conv(batch, channels, filters, tuple(Axis(*c[:4], *c[4]) for c in columns), **usual | options)


def transposed_layer(*shapes, **options):
    """The same, where a pad crops and a negative one extends."""
    batch, channels, filters, size, taps = shapes
    roomy = layer(batch, channels, filters, (2**20,) * len(size), taps, **options)
    axes = tuple(TransposedAxis(extent, *axis[1:]) for extent, axis in zip(size, roomy.axes, strict=True))
    given = {field.name: getattr(roomy, field.name) for field in fields(roomy)}
    return TransposedConv(
        **given | {"axes": axes, "weight_layout": options.get("weight_layout", f"io{roomy.space}")}
    )


def drawn_options(draw, space):
    """Options that suit any layer with these spatial axes, for a composite strategy."""
    return {
        "bias": draw(st.booleans()),
        "relu": draw(st.booleans()),
        "layout": "".join(draw(st.permutations(f"nc{space}"))),
        "weight_layout": "".join(draw(st.permutations(f"oi{space}"))),
    }


def keywords_of(problem):
    """The problem's options, as the public functions take them."""
    axes = problem.axes
    extension = {"output_padding": [max(0, -axis.after) for axis in axes]}
    return (extension if problem.transposed else {"padding_mode": problem.padding_mode}) | {
        "stride": [axis.stride for axis in axes],
        "padding": [(axis.before, max(0, axis.after)) for axis in axes],
        "dilation": [axis.dilation for axis in axes],
        "groups": problem.groups,
        "activation": problem.epilogue.activation,
        "layout": problem.layout,
        "weight_layout": problem.weight_layout,
    }


def solver_named(name, kind=Conv):
    return next(each for each in SOLVERS[kind] if each.name == name)


def is_for_cpus(solver):
    return solver.name.endswith(("-vector", "-last"))


def is_for_tensor_cores(solver):
    return solver.name.endswith(("mma", "-patches", "-boxes", "-thin"))


def local_bytes_of(device):
    """Kernels for tensor cores may declare more than the driver reports."""
    cores = (each for each in (mma.CORE, wgmma.CORE) if each.name in device.features)
    return max([device.local_bytes, *(each.local_bytes for each in cores)])


def laid_out_for(solver, problem):
    return (
        replace(problem, layout=f"n{problem.space}c")
        if solver.name.endswith(("-last", "-boxes"))
        else problem
    )


def suited_to(solver, problem):
    """The nearest layer that the solver takes, if it needs a layout, or groups of some size."""
    if solver.name == "direct-last":
        problem = replace(problem, channels=2 * problem.groups, filters=2 * problem.groups)
    if solver.name == "convgemm-wgmma" and problem.group_channels < 3:
        problem = replace(problem, channels=3 * problem.groups)
    if solver.name == "convgemm-thin" and problem.group_channels > 64:
        problem = replace(problem, channels=35 * problem.groups)
    if solver.name == "convgemm-boxes":
        channels = 64 if problem.groups > 1 else round_up(problem.channels, 8)
        filters = round_up(problem.group_filters, 8)
        problem = replace(
            problem,
            channels=channels * problem.groups,
            filters=filters * problem.groups,
            precision=problem.precision.replace("fp32", "tf32"),
        )
    if solver.name == "convgemm-patches":
        axes = tuple(Axis(each.size, each.taps, 1, 1, 1, each.taps - 2) for each in problem.axes)
        problem = replace(problem, channels=64 * problem.groups, axes=axes)
    return laid_out_for(solver, problem)


def operands(problem, integers=False, seed=0):
    random = np.random.default_rng(seed)
    shapes = {"input": problem.input_shape, "weights": problem.weight_shape}
    others = {"bias": (problem.filters,), "scale": (problem.filters,), "residual": problem.output_shape}
    shapes |= {name: shape for name, shape in others.items() if getattr(problem.epilogue, name)}
    return {
        name: (random.integers(-4, 5, shape) if integers else random.standard_normal(shape)).astype(
            problem.dtype
        )
        for name, shape in shapes.items()
    }


def reorder(array, source, target):
    for letter in target:
        if letter not in source:
            array, source = array[..., None], source + letter
    return np.einsum(f"{source}->{target}", array)


def expected(problem, arrays):
    """The convolution in float64."""
    space = problem.space
    x = reorder(arrays["input"].astype("f8"), problem.layout, f"nc{space}")
    w = reorder(arrays["weights"].astype("f8"), problem.weight_layout, f"oi{space}")
    total = (scattered if problem.transposed else gathered)(problem, x, w)
    epilogue = problem.epilogue
    if epilogue.scale:
        total = total * arrays["scale"].reshape(-1, *[1] * len(space))
    if epilogue.bias:
        total = total + arrays["bias"].reshape(-1, *[1] * len(space))
    total = reorder(total, f"nc{space}", problem.output_layout)
    return activated(total + arrays["residual"] if epilogue.residual else total, epilogue)


def activated(x, epilogue):
    forms = {
        "none": lambda: x,
        "relu": lambda: np.maximum(x, 0),
        "leaky-relu": lambda: x * np.where(x > 0, 1, epilogue.slope),
        "relu6": lambda: np.minimum(np.maximum(x, 0), 6),
        "gelu": lambda: x * special.ndtr(x),
        "silu": lambda: x * special.expit(x),
        "sigmoid": lambda: special.expit(x),
        "tanh": lambda: 2 * special.expit(2 * x) - 1,
    }
    with np.errstate(invalid="ignore"):
        return forms[epilogue.activation]()


def scattered(problem, x, w):
    """Add one spread copy of the input for each tap, then crop."""
    groups, axes, w = problem.groups, problem.axes, w.swapaxes(0, 1)
    total = np.zeros((len(x), problem.filters, *(a.size * a.stride + a.span + abs(a.after) for a in axes)))
    with np.errstate(invalid="ignore"):
        for tap in np.ndindex(w.shape[2:]):
            weights = w[(..., *tap)].reshape(groups, -1, w.shape[1]).swapaxes(1, 2)
            product = weights @ x.reshape(len(x), groups, weights.shape[2], -1)
            cuts = [
                slice(t * a.dilation, t * a.dilation + a.size * a.stride, a.stride)
                for t, a in zip(tap, axes, strict=True)
            ]
            total[(..., *cuts)] += product.reshape(len(x), -1, *x.shape[2:])
    return total[(..., *(slice(a.before, (a.size - 1) * a.stride + a.span - a.after) for a in axes))]


def gathered(problem, x, w):
    """Pad, then add one shifted copy of the input for each tap."""
    mode = {"zeros": "constant", "replicate": "edge", "circular": "wrap"}.get(problem.padding_mode, "reflect")
    x = x[..., *(slice(a.size + min(0, a.after)) for a in problem.axes)]
    x = np.pad(x, [(0, 0), (0, 0), *((a.before, max(0, a.after)) for a in problem.axes)], mode)
    groups, total = problem.groups, 0
    with np.errstate(invalid="ignore"):
        for tap in np.ndindex(w.shape[2:]):
            cuts = [
                slice(t * a.dilation, size - (a.taps - 1 - t) * a.dilation, a.stride)
                for t, a, size in zip(tap, problem.axes, x.shape[2:], strict=True)
            ]
            shifted = x[(..., *cuts)]
            product = w[(..., *tap)].reshape(groups, -1, w.shape[1]) @ shifted.reshape(
                len(x), groups, w.shape[1], -1
            )
            total = total + product.reshape(len(x), len(w), *shifted.shape[2:])
    return total


def error(result, truth):
    return np.linalg.norm(result - truth) / max(np.linalg.norm(truth), 1e-300)


def plans(solver, problem, device):
    """The plan of each configuration, which keeps its own tiles where it is not specialised."""
    return {config: plan.without_general() for config, plan in whole_plans(solver, problem, device).items()}


def whole_plans(solver, problem, device):
    """The plan of each configuration that the solver offers and accepts. Any device can play a small CPU."""
    if is_for_cpus(solver) and device.type != "cpu":
        device = as_cpu(device)
    answers = {
        str(config): solver.plan(problem, device, config) for config in solver.configs(problem, device)
    }
    return {config: plan for config, plan in answers.items() if not isinstance(plan, Unsupported)}


def run_plan(context, problem, plan, arrays, given=None, alarms=None):
    executor = Executor(context, plan, given)
    for name, array in (arrays | (alarms or {})).items():
        executor.upload(name, np.ascontiguousarray(array))
    executor.run()
    for name, array in (alarms or {}).items():
        executor.download(name, array)
    result = np.empty(problem.output_shape, problem.dtype)
    executor.download(plan.result, result)
    return result


@contextmanager
def guarded_buffers(context, plan):
    """A plan's buffers by name. They start as NaN and lie between NaNs, which must stay as they were."""
    wholes, given = {}, {}
    for buffer in plan.buffers:
        poison = np.full(buffer.nbytes + 2 * GUARD_BYTES, 0xFF, np.uint8)
        wholes[buffer] = cl.Buffer(context.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=poison)
        given[buffer.name] = wholes[buffer].get_sub_region(GUARD_BYTES, buffer.nbytes)
    yield given

    for buffer, whole in wholes.items():
        guard = np.empty(GUARD_BYTES, np.uint8)
        for offset in (0, GUARD_BYTES + buffer.nbytes):
            cl.enqueue_copy(context.queue, guard, whole, src_offset=offset)
            assert (guard == 0xFF).all(), f"a kernel wrote outside the {buffer.name}"


def run_guarded(context, problem, plan, arrays):
    with guarded_buffers(context, plan) as given:
        return run_plan(context, problem, plan, arrays, given)


@contextmanager
def quickly_built(context, solver, plan):
    """A CPU builds the kernels for GPUs five times as fast unoptimised. Tests of accuracy optimise them."""
    if context.device.type != "cpu" or is_for_cpus(solver) or solver.algo == "fft":
        yield plan
        return
    # The define keeps these programs apart from the others in memory.
    launches = (replace(each, defines={**each.defines, "UNOPTIMISED": 1}) for each in plan.launches)
    with patch.object(programs, "OPTIONS", f"{programs.OPTIONS} -cl-opt-disable"):
        yield replace(plan, launches=tuple(launches))


def assert_right(context, solver, problem, plan, note=""):
    """Small integers make the plain sums exact. Transforms are held to the error bound."""
    exact = not solver.accuracy(problem).mixes_windows
    arrays = operands(problem, integers=exact)
    with quickly_built(context, solver, plan) as quick:
        result, truth = run_guarded(context, problem, quick, arrays), expected(problem, arrays)
    if exact:
        np.testing.assert_array_equal(result, truth.astype(problem.dtype), err_msg=f"{problem.key} {note}")
    else:
        assert error(result, truth) <= solver.accuracy(problem).bound, f"{problem.key} {note}"
