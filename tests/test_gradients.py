"""Both gradients of a layer, from Python and from the command line."""

from dataclasses import replace
from pathlib import Path

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    FOR_ANY_EXTENTS,
    assert_right,
    error,
    expected,
    keywords_of,
    layer,
    operands,
    plans,
    recorded_device,
    run_guarded,
    solver_named,
    suited_to,
    transposed_layer,
    whole_plans,
)

import clconv as api
from clconv import files
from clconv.files import values
from clconv.parse import keys
from clconv.problem import BiasGradient, WeightGradient
from clconv.problem.gradient import adjoint
from clconv.stream.slabs import Slabs


def tensors(problem):
    """An input, weights, and a gradient of the output: small integers, which make every sum exact."""
    arrays = operands(problem, integers=True)
    grad = np.random.default_rng(1).integers(-3, 4, problem.output_shape).astype(problem.dtype)
    return arrays["input"], arrays["weights"], grad


def options_of(problem):
    keywords = {name: value for name, value in keywords_of(problem).items() if name not in FORWARD_ONLY}
    return keywords | {"transposed": problem.transposed}


FORWARD_ONLY = ("activation", "padding_mode")


def pairing(problem, x, w, grad):
    """The sum whose derivatives the gradients are, by the tests' own forward pass."""
    return np.sum(expected(problem, {"input": x, "weights": w}) * grad)


def assert_adjoint(problem, x, w, grad, dx, dw):
    """For any other input and weights, not only for those of the forward pass."""
    other = operands(problem, integers=True, seed=2)
    assert (dx.shape, dw.shape) == (x.shape, w.shape)
    assert np.sum(dx.astype("f8") * other["input"]) == pairing(problem, other["input"], w, grad)
    assert np.sum(dw.astype("f8") * other["weights"]) == pairing(problem, x, other["weights"], grad)


@st.composite
def layers(draw):
    space = "dhw"[-draw(st.integers(1, 3)) :]

    def each(least, most):
        return tuple(draw(st.integers(least, most)) for _ in space)

    taps, stride, dilation, groups = each(1, 3), each(1, 3), each(1, 3), draw(st.integers(1, 2))
    counts = [draw(st.integers(1, 3)), groups * draw(st.integers(1, 4)), groups * draw(st.integers(1, 4))]
    letters = "n" * (counts[0] > 1) + "c" * (counts[1] > 1) + space
    options = {
        "stride": stride,
        "dilation": dilation,
        "groups": groups,
        "layout": "".join(draw(st.permutations(letters))),
        "weight_layout": "".join(draw(st.permutations(f"oi{space}"))),
    }
    if draw(st.booleans()):
        size = tuple((t - 1) * d + more for t, d, more in zip(taps, dilation, each(1, 7), strict=True))
        return layer(*counts, size, taps, pad=tuple(zip(each(0, 3), each(0, 3), strict=True)), **options)
    after = (draw(st.integers(1 - max(pair), 1)) for pair in zip(stride, dilation, strict=True))
    return transposed_layer(
        *counts, each(4, 7), taps, pad=tuple(zip(each(0, 2), after, strict=True)), **options
    )


@settings(max_examples=60)
@given(layers())
def test_both_gradients_of_any_layer_meet_the_adjoint_identity(problem):
    (x, w, grad), options = tensors(problem), options_of(problem)
    dx = api.conv_grad_input(x.shape, w, grad, algo="convgemm", **options)
    dw, db = api.conv_grad_weight(x, w.shape, grad, with_bias=True, **options)
    assert_adjoint(problem, x, w, grad, dx, dw)
    others = tuple(number for number, letter in enumerate(problem.output_layout) if letter != "c")
    np.testing.assert_array_equal(db, grad.sum(others).ravel())


@pytest.mark.parametrize("solver", FOR_ANY_EXTENTS, ids=lambda solver: solver.name)
@pytest.mark.parametrize("taps", [1, 3])
def test_every_solver_leaves_out_the_end_that_a_dilated_transposed_layer_added(context, device, solver, taps):
    forward = transposed_layer(2, 4, 6, (5, 6), taps, dilation=2, pad=((1, -1), (0, 0)))
    problem = suited_to(solver, adjoint(forward))
    assert problem.axes[0].after == -1
    for plan in [*whole_plans(solver, problem, device).values()][-1:]:
        assert_right(context, solver, problem, replace(plan, specialised=False))


def test_no_part_of_a_split_sum_is_empty():
    """Such a part would read past the tensors' ends."""
    for units in range(1, 30):
        device = replace(recorded_device("h100"), compute_units=units)
        for plan in plans(solver_named("convgemm-implicit"), layer(1, 64, 64, (8, 8), 3), device).values():
            extents = plan.launches[0].extents
            assert (extents["PARTS"] - 1) * extents["PART_TERMS"] < extents["TERMS"]


LAYER = layer(6, 3, 5, (20, 17), 3, stride=2, pad=1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_the_gradients_have_the_operands_type_on_the_host_and_on_the_device(dtype):
    (x, w, grad), options = tensors(LAYER), options_of(LAYER) | {"algo": "convgemm"}
    truths = (
        api.conv_grad_input(x.shape, w, grad, **options),
        api.conv_grad_weight(x, w.shape, grad, **options),
    )
    for move in (np.asarray, api.to_device):
        x_there, w_there, grad_there = (move(each.astype(dtype)) for each in (x, w, grad))
        dx = api.conv_grad_input(x.shape, w_there, grad_there, wait=False, **options)
        dw = api.conv_grad_weight(x_there, w.shape, grad_there, wait=False, **options)
        for result, truth in zip((dx, dw), truths, strict=True):
            assert type(result) is type(x_there)
            np.testing.assert_array_equal(api.to_host(result), truth.astype(dtype), strict=True)


@pytest.mark.parametrize("move", [np.asarray, api.to_device])
def test_an_empty_batch_gives_zeros(move):
    x, grad = (move(np.ones((0, channels, 4, 4), "f4")) for channels in (2, 3))
    out = move(np.ones((3, 2, 1, 1), "f4"))
    dw, db = api.conv_grad_weight(x, out.shape, grad, with_bias=True, out=out)
    assert dw is out
    assert (api.to_host(dw).any(), api.to_host(db).tolist()) == (False, [0, 0, 0])


def test_stored_arrays_go_in_slabs_and_give_the_same_sum(tmp_path, monkeypatch, launched):
    (x, w, grad), options = tensors(LAYER), options_of(LAYER)
    whole = api.conv_grad_weight(x, w.shape, grad, **options)
    once = len(launched)
    monkeypatch.setattr("clconv.stream.slabs.SLAB_BYTES", 4000)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["grad"] = x, grad
        np.testing.assert_array_equal(
            api.conv_grad_weight(file["x"], w.shape, file["grad"], **options), whole
        )
    assert len(launched) > 10 * once


def test_a_sum_that_is_too_large_for_float16_gives_a_warning():
    with pytest.warns(RuntimeWarning, match="too large for float16"):
        assert (
            api.conv_grad_weight(np.full(9, 200, "f2"), [2], np.full(8, 200, "f2")).tolist() == [np.inf] * 2
        )


@pytest.mark.parametrize("solver", ["convgemm-mma", "convgemm-wgmma", "winograd-mma"])
def test_the_inputs_gradient_keeps_its_accuracy_on_tensor_cores_however_small(context, device, solver):
    problem = adjoint(layer(1, 8, 40, (8, 8), 3, pad=1))
    arrays = operands(problem)
    arrays["input"] *= np.float32(1e-12)
    plan, *_ = whole_plans(solver_named(solver, type(problem)), problem, device).values()
    result = run_guarded(context, problem, replace(plan, specialised=False), arrays)
    assert error(result, expected(problem, arrays)) <= 3e-6


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (
            lambda x, w, grad: api.conv_grad_weight(x, w.shape, grad),
            "is 6 x 5 x 10 x 9, but .* 6 x 5 x 18 x 15",
        ),
        (lambda x, w, grad: api.conv_grad_input(x.shape, w, grad), "Give the `stride`"),
        (lambda x, w, grad: api.conv_grad_input(x, w, grad), "Give an array's .shape"),
        (
            lambda x, w, grad: api.conv_grad_weight(x, (5, 3, 3.5, 3), grad),
            "`weight_shape` takes whole numbers",
        ),
        (lambda x, w, grad: api.conv_grad_weight(x, w.shape, 1j * grad), "gradient must hold real numbers"),
    ],
)
def test_operands_that_do_not_fit_are_refused(no_device_work, call, phrase):
    with pytest.raises(api.Error, match=phrase):
        call(*tensors(LAYER))


def test_a_gradient_is_a_problem_for_bench_and_tune(clconv):
    assert keys.parse(f"{LAYER.key}/grad-input") == adjoint(LAYER)
    for kind in (WeightGradient, BiasGradient):
        assert keys.parse(f"{LAYER.key}/{kind.word}") == keys.parse(kind.of(LAYER).key) == kind.of(LAYER)


def test_slabs_are_alike_whatever_memory_is_free_and_hold_whole_chunks():
    problem, device = WeightGradient.of(layer(1000, 64, 64, (56, 56), 3)), recorded_device("h100")
    assert Slabs.of(problem, device, 2**31) == Slabs.of(problem, device, 2**37)
    assert Slabs.of(problem, device, 2**31, together=50).images == 150


GRAD = "grad x.npy w.npy grad.npy --stride 2 --pad 1"


@pytest.fixture
def saved(clconv):
    arrays = tensors(LAYER)
    for name, array in zip(("x", "w", "grad"), arrays, strict=True):
        np.save(name, array)
    return arrays


@pytest.mark.parametrize("memory", ["1GiB", "40KiB", "12KiB"])
def test_the_command_writes_each_gradient_whole_or_in_slabs(clconv, saved, memory):
    x, w, grad = saved
    for wrt in ("input", "weights", "bias"):
        limit = "40KiB" if wrt == "input" and memory == "12KiB" else memory
        report = clconv(f"{GRAD} --wrt {wrt} -o {wrt}.npy --check --json --max-memory {limit}").json
        assert report["check_passed"]
        assert (report["blocks"] > 1) == (memory != "1GiB")
    assert_adjoint(LAYER, x, w, grad, np.load("input.npy"), np.load("weights.npy"))
    np.testing.assert_array_equal(np.load("bias.npy"), grad.sum((0, 2, 3)))


@pytest.mark.parametrize(("wrt", "unread"), [("input", "x"), ("weights", "w"), ("bias", "x"), ("bias", "w")])
def test_of_the_tensors_that_a_gradient_does_not_need_only_the_headers_count(clconv, saved, wrt, unread):
    assert clconv(f"{GRAD} --wrt {wrt} -o first.npy").code == 0
    np.save(unread, np.full_like(np.load(f"{unread}.npy"), np.nan))
    assert "useful GFLOP/s" in clconv(f"{GRAD} --wrt {wrt} -o second.h5 --compress gzip --explain").out
    with h5py.File("second.h5") as file:
        np.testing.assert_array_equal(next(iter(file.values())), np.load("first.npy"))


def test_the_gradient_of_a_plain_image_has_no_channel_axis(clconv):
    np.save("x.npy", np.zeros((5, 7)))
    np.save("w.npy", np.ones((2, 1, 3, 3), "f4"))
    np.save("grad.npy", np.ones((2, 3, 5), "f4"))
    assert clconv("grad x.npy w.npy grad.npy --layout hw --wrt input -o dx.npy --check").code == 0
    np.testing.assert_array_equal(np.load("dx.npy"), 2 * np.outer([1, 2, 3, 2, 1], [1, 2, 3, 3, 3, 2, 1]))


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--wrt output -o y.npy", "--wrt takes input, weights or bias"),
        ("--wrt weights", "Say where the result goes"),
        ("--wrt weights -o w.npy --force", "is the same as w.npy"),
        ("--wrt input -o x.npy --force", "is the same as x.npy"),
        (
            "--wrt bias -o y.npy --dilation 2",
            "The gradient is 6 x 5 x 10 x 9, but the layer's output is 6 x 5 x 9 x 8",
        ),
        ("--wrt weights -o y.npy --max-memory 3KiB", "Raise --max-memory"),
        ("--wrt weights -o y.npy --algo fft", "--algo takes auto, direct"),
        ("--wrt weights -o y.npy --algo winograd", "needs a stride of 1"),
        ("--wrt weights -o y.npy --preview y.png", "--preview"),
    ],
)
def test_the_command_refuses_in_one_line_and_writes_nothing(clconv, saved, flags, phrase):
    clconv(f"{GRAD} {flags}").assert_refused(phrase)
    assert not Path("y.npy").exists()


def test_a_dry_run_explains_a_gradient(clconv, saved):
    report = clconv(f"{GRAD} --wrt weights --dry-run --explain --json").json
    assert (report["shape"], len(report["solvers"]), report["stages"]) == ([5, 3, 3, 3], 10, [])


@pytest.mark.parametrize("suffix", ["zarr", "nc", "safetensors", "tif", "fits", "nii.gz"])
def test_a_gradient_reads_back_from_any_format(clconv, saved, suffix):
    assert clconv(f"{GRAD} --wrt weights -o dw.npy").code == 0
    assert clconv(f"{GRAD} --wrt weights -o dw.{suffix}").code == 0
    np.testing.assert_array_equal(values.read(files.locate(f"dw.{suffix}")), np.load("dw.npy"))
