"""Filters by FFT: both forms between guard bands, and the promises that `auto` keeps."""

from dataclasses import replace

import numpy as np
import pytest
from filtering import fft_plan, filtering, padded_sum, run_fft
from scipy import ndimage, signal
from support import (
    RECORDED,
    assert_right,
    error,
    expected,
    layer,
    recorded_device,
    run_guarded,
    solver_named,
    transposed_layer,
)
from support import operands as layer_operands

import clconv
from clconv import selector
from clconv.ops.fft import stages
from clconv.ops.fft.guard import NARROW, WIDE
from clconv.ops.fft.room import roomy
from clconv.ops.limits import refusal
from clconv.parse import keys
from clconv.problem import Axis, Filter
from clconv.runtime.context import Context
from clconv.runtime.kernels import Kernels

EDGES = {
    "image": filtering((70, 131), (5, 14), (1, -2)),
    "kernel beyond the image": filtering((9, 11), (35, 37), mode="wrap"),
    "many blocks": filtering((150, 700), (4, 9), mode="mirror"),
    "volumes between batches": filtering((2, 17, 2, 9, 3, 35), (1, 6, 1, 2, 1, 4), mode="constant"),
    "colour": filtering((13, 50, 3), (3, 14, 1), mode="nearest"),
    "signal": filtering((9001,), (68,), mode="constant"),
    "folded taps": filtering((2, 3001), (1, 333), (0, 100)),
    "rows": filtering((37, 100), (1, 30), mode="mirror"),
    "columns": filtering((100, 37), (30, 1), mode="wrap"),
    "one tap": filtering((5,), (1,)),
    "block with a halo": Filter((Axis(42, 14), Axis(40, 3, before=1, after=1))),
}
SOLVERS = ["fft-guarded", "fft-plain"]


def operands(problem):
    random = np.random.default_rng(0)
    return (
        random.standard_normal(shape).astype("f4") for shape in (problem.input_shape, problem.weight_shape)
    )


def sums(problem, array, kernel, outside=0.0):
    return padded_sum(array, kernel.astype("f8"), [axis[4:] for axis in problem.axes], problem.mode, outside)


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", EDGES)
def test_every_way_of_cutting_gives_the_sums_and_keeps_nan_and_inf_in_their_windows(
    context, name, solver, form
):
    problem = EDGES[name]
    array, kernel = operands(problem)
    kernel[abs(kernel) < 0.1] = 0
    plan = fft_plan(solver, problem, context.device, form)
    assert error(run_fft(context, problem, plan, array, kernel, 2), sums(problem, array, kernel, 2)) < 1e-6

    array.flat[[array.size // 3, -1]] = np.nan, np.inf
    result, truth = run_fft(context, problem, plan, array, kernel), sums(problem, array, kernel)
    np.testing.assert_allclose(result, truth, atol=1e-4)


def dark_beside_bright(array):
    array[..., : array.shape[-1] // 2] *= 1e15


def hot_pixels(array):
    array.flat[[7, array.size // 2, -9]] = 1e9, 1e25, -3e38


def spots_on_zeros(array):
    array[abs(array) < 3] = 0


def flat(array):
    array[...] = 7


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize("spoil", [dark_beside_bright, hot_pixels, spots_on_zeros, flat])
@pytest.mark.parametrize("name", ["image", "volumes between batches", "folded taps", "columns"])
def test_the_guarded_solver_holds_each_output_to_its_own_window(context, name, spoil, form):
    problem = EDGES[name]
    array, kernel = operands(problem)
    spoil(array)
    kernel = (kernel / 5) ** 15  # which spans many more digits than float64 has
    kernel -= np.flip(kernel)
    result = run_fft(context, problem, fft_plan("fft-guarded", problem, context.device, form), array, kernel)
    allowed = 1e-4 * sums(problem, abs(array), abs(kernel)) + 1e-37 * (result != 0)
    assert (abs(result - sums(problem, array, kernel)) <= allowed).all()
    assert not result[sums(problem, array != 0, kernel != 0) == 0].any()


def camera(array):
    array[...] = 100 + 10 * array
    array.flat[::4999] = 9000


def dark_corner(array):
    """Too small for the survey to see."""
    array[40:50, 40:70] *= 1e-6


def single_spots(array):
    array[abs(array) < 3.5] = 0


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("spoil", "opened"),
    [
        (id, [1, 0]),
        (camera, [1, 0]),
        (dark_corner, [1, 1]),
        (dark_beside_bright, [0, 1]),
        (single_spots, [0, 0]),
    ],
)
def test_data_takes_float32_then_float64_as_it_needs_them_and_sparse_data_neither(
    context, spoil, opened, form
):
    problem = EDGES["image"]
    array, kernel = operands(problem)
    spoil(array)
    gates = {each.name: np.zeros(4, "u4") for each in (NARROW, WIDE)}
    plan = fft_plan("fft-guarded", problem, context.device, form)
    result = run_fft(context, problem, plan, array, kernel, gates=gates)
    assert [gate[0] for gate in gates.values()] == opened
    assert (abs(result - sums(problem, array, kernel)) <= 1e-4 * sums(problem, abs(array), abs(kernel))).all()


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize(("shape", "taps"), [((90, 131), (16, 9)), ((8000,), (1030,))])
def test_one_dark_window_is_found_wherever_it_lies(context, shape, taps, form):
    problem, random = filtering(shape, taps), np.random.default_rng(0)
    plan, gates = fft_plan("fft-guarded", problem, context.device, form), {WIDE.name: np.zeros(4, "u4")}
    for start in range(8 if len(shape) > 1 else 512, 0, -1 if len(shape) > 1 else -31):
        array = random.uniform(1, 2, shape).astype("f4")
        array[*(slice(start + 40, start + 40 + each) for each in taps)] = 1e-6
        run_fft(context, problem, plan, array, np.ones(taps), guarded=False, gates=gates)
        assert gates[WIDE.name][0], start


@pytest.mark.parametrize("bright", ["flat", "wave", "point"])
def test_float32_is_trusted_only_where_it_keeps_well_within_the_bound(context, bright):
    """The contrast grows until float32 is given up. These are the data whose errors spread worst."""
    problem, (rows, cols) = filtering((300, 400), (41, 45), mode="constant"), np.ogrid[:300, :400]
    pattern = {"flat": cols < 170, "wave": (cols < 170) * np.cos(cols), "point": (rows == 99) & (cols == 99)}[
        bright
    ]
    kernel, plan = np.ones(problem.weight_shape), fft_plan("fft-guarded", problem, context.device, "cpu")
    shares = []
    for contrast in 1.5 ** np.arange(40):
        array, gates = (1 + contrast * pattern + 0 * rows).astype("f4"), {WIDE.name: np.zeros(4, "u4")}
        result = run_fft(context, problem, plan, array, kernel, guarded=False, gates=gates)
        if gates[WIDE.name][0]:
            break
        truth, window = (
            signal.fftconvolve(each.astype("f8"), kernel, "same") for each in (array, abs(array))
        )
        shares.append((abs(result - truth) / window).max() / 1e-4)
    assert 5 < len(shares) < 40 and max(shares) < 0.6


@pytest.mark.parametrize(("radix", "length"), [(20, 400), (24, 288), (16, 160), (6, 720)])
def test_a_gpus_transforms_are_right_with_each_radix_and_number_of_stages(
    context, monkeypatch, radix, length
):
    monkeypatch.setattr(stages, "LENGTHS", [length])
    problem, device = EDGES["signal"], replace(context.device, type="gpu", local_bytes=2**15)
    array, kernel = operands(problem)
    solver = solver_named("fft-plain", Filter)
    plan = solver.plan(problem, device, replace(solver.configs(problem, device)[0], radix=radix))
    assert error(run_fft(context, problem, plan, array, kernel), sums(problem, array, kernel)) < 1e-6


def test_a_new_kernel_takes_an_earlier_ones_request_only_if_that_suits_it():
    array, (first, second) = np.ones((9, 9), "f4"), np.random.default_rng(0).standard_normal((2, 3, 4))
    array[4, 4] = np.nan
    holed = np.where(second > second.min(), second, -0.0)
    for kernel in (first, second, holed, holed.astype("f4").T.copy().T, np.outer([1.0, 2, 3], [1, 2, 4, 8])):
        np.testing.assert_allclose(clconv.convolve(array, kernel), ndimage.convolve(array, kernel), 1e-5)


def test_little_memory_gives_smaller_blocks_and_several_slabs(context):
    problem = EDGES["many blocks"]
    array, kernel = operands(problem)
    plan = fft_plan(
        "fft-guarded", problem, replace(context.device, memory_bytes=problem.least_bytes + 10**5), "cpu"
    )
    assert plan.workspace_bytes <= 10**5 and [each.kernel for each in plan.launches].count("last_pass") > 1
    assert error(run_fft(context, problem, plan, array, kernel), sums(problem, array, kernel)) < 1e-6


def test_a_tap_that_is_nan_reaches_every_output():
    assert np.isnan(clconv.convolve(np.zeros(40, "f4"), [1, np.nan, 1], solver="fft-guarded")).all()


def test_float64_keeps_its_digits_beside_a_hot_pixel():
    problem = EDGES["image"]
    array, kernel = (each.astype("f8") for each in operands(problem))
    keywords = {"origin": (1, -2), "solver": "fft-guarded"}
    assert error(clconv.correlate(array, kernel, **keywords), sums(problem, array, kernel)) < 1e-14
    array[9, 9] = 1e12
    np.testing.assert_allclose(
        clconv.correlate(array, kernel, **keywords), sums(problem, array, kernel), 1e-8, 1e-6
    )


@pytest.mark.filterwarnings("default:.*clipped")
def test_a_file_streams_by_fft_and_integers_round_and_clip_as_in_the_plain_sum(clconv):
    random = np.random.default_rng(0)
    np.save("x.npy", random.integers(0, 9, (900, 700), "u2"))
    np.save("k.npy", random.integers(-1, 3, (17, 12)) / 2)
    line = "filter x.npy k.npy --dtype uint8 --json --check"
    direct = clconv(f"{line} --algo direct -o direct.npy").json
    report = clconv(f"{line} --algo fft --max-memory 1MiB -o fft.npy").json
    assert report["solver"] == "fft-guarded" and report["blocks"] > 1 and report["check_passed"]
    assert report["clipped"] == direct["clipped"] > 0
    np.testing.assert_array_equal(np.load("fft.npy"), np.load("direct.npy"))


def test_slabs_share_their_kernels_and_the_least_workspace_keeps_them_few(context, monkeypatch):
    problem = filtering((1500, 1500), (21, 18))
    device = replace(context.device, memory_bytes=problem.least_bytes + problem.least_workspace)
    plan = selector.choose(selector.rank(problem, device), selector.constraint("fft", kind=Filter)).plan
    made, make = [], Context.kernel
    monkeypatch.setattr(Context, "kernel", lambda *given: made.append(given) or make(*given))

    Kernels(context, plan)

    assert len(made) < 20 < len(plan.launches) < 200


@pytest.mark.parametrize("name", RECORDED)
@pytest.mark.parametrize(
    ("shape", "taps"), [((128, 512, 512), (63, 63, 63)), ((4096, 4096), (255, 255)), ((2**24,), (65537,))]
)
def test_auto_takes_the_guarded_solver_for_large_kernels_where_it_can_and_never_the_plain_one(
    name, shape, taps
):
    device = replace(recorded_device(name), memory_bytes=2**33, max_buffer_bytes=2**31)
    plans = {each.solver.name: each.plan for each in selector.rank(filtering(shape, taps), device).candidates}
    assert next(iter(plans)) == ("fft-guarded" if "fp64" in device.features else "stencil-direct")
    assert refusal(plans["fft-plain"], roomy(device)) is None


@pytest.mark.parametrize(("name", "side"), [("zen", 9), ("h100", 13)])
def test_auto_leaves_smaller_kernels_to_the_stencil(name, side):
    ranking = selector.rank(filtering((4096, 4096), (side, side)), recorded_device(name))
    assert ranking.candidates[0].solver.name == "stencil-direct"


def test_a_compound_filter_gets_the_local_memory_that_a_plain_one_does():
    problem = keys.parse("filter=16777216/kernel=4097/sum=4097/nan=fill")
    assert selector.rank(problem, recorded_device("h100")).candidates[0].solver.name == "fft-guarded"


def test_auto_keeps_the_sums_of_wide_integers_exact():
    problem = filtering((999, 999), (99, 99), stored="int32", dtype="int64", precision="fp64")
    assert selector.rank(problem, recorded_device("zen")).candidates[0].solver.name == "stencil-direct"


def test_a_kernel_beyond_the_longest_transform_is_declined_with_its_shape():
    ranking = selector.rank(filtering((9, 9000), (2, 8500)), recorded_device("zen"))
    assert (
        dict(ranking.refusals)["fft-plain"]
        == "transforms up to 8,192 items along an axis; the kernel is 2 x 8500"
    )


LAYERS = {
    "image": layer(3, 5, 6, (20, 33), (9, 14), pad=((4, 1), (0, 17)), bias=True, relu=True),
    "depthwise in nhwc": layer(1, 3, 6, (40, 41), 13, pad=6, groups=3, layout="nhwc", weight_layout="hwio"),
    "signals": layer(9, 4, 10, (300,), 41, pad=20, groups=2, bias=True),
    "one long signal": layer(1, 2, 3, (5000,), 700),
    "volume": layer(2, 2, 3, (7, 9, 11), (3, 5, 4), pad=1),
    "along the height": layer(2, 2, 3, (30, 7), (11, 1), pad=(5, 0)),
    "padding where there is one tap": layer(2, 2, 3, (3, 30), (1, 9), pad=(2, 4), bias=True),
}


@pytest.mark.parametrize("form", ["cpu", "gpu"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_by_fft_is_right_and_keeps_an_inf_in_its_windows(context, name, form):
    problem = LAYERS[name]
    plan = fft_plan("fft", problem, context.device, form)
    assert_right(context, solver_named("fft"), problem, plan)

    arrays = layer_operands(problem)
    arrays["input"].flat[arrays["input"].size // 2] = np.inf
    np.testing.assert_allclose(
        run_guarded(context, problem, plan, arrays), expected(problem, arrays), atol=1e-3
    )


def test_a_layer_by_fft_in_slabs_leaves_no_seams(context):
    problem = layer(4, 2, 3, (60, 70), 9, pad=4)
    plan = fft_plan("fft", problem, replace(context.device, memory_bytes=problem.least_bytes + 10**5), "cpu")
    assert plan.workspace_bytes <= 10**5 and [each.kernel for each in plan.launches].count("mix_channels") > 1
    assert_right(context, solver_named("fft"), problem, plan)


def test_a_transposed_layer_goes_by_fft_in_phases(context):
    problem = transposed_layer(2, 3, 2, (50,), 21, stride=2, bias=True)
    plan = fft_plan("fft", problem, context.device, "cpu")
    assert_right(context, solver_named("fft", type(problem)), problem, plan)


def test_auto_never_takes_the_fft_for_a_layer():
    ranking = selector.rank(layer(8, 4, 4, (2**16,), 4097), recorded_device("zen"))
    assert ranking.candidates[-1].solver.name == "fft"
