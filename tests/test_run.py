"""`clconv run`, as a user types it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from clconv.job.conv import ConvJob

RUN = "run x.npy w.npy -o y.npy"


@pytest.mark.parametrize("algo", ["auto", "direct", "convgemm", "im2col", "Winograd"])
def test_the_known_answer_comes_out_with_every_algorithm(clconv, algo):
    assert clconv(f"{RUN} --pad 1 --algo {algo}").code == 0
    y = np.load("y.npy")
    assert (y.flat[0], y.flat[-1], y.sum()) == pytest.approx((134, 382, 22669), rel=1e-6)


def test_json_holds_the_contracts_keys_and_the_kernel_stages_add_up(clconv, context):
    record = clconv(f"{RUN} --solver winograd-staged --check --repeat 4 --json").json

    stages = {stage["name"]: stage["ms"] for stage in record["stages"]}
    kernels = ["weight transform", "input transform", "gemm", "output transform"]
    assert list(stages)[2:] == ["read", "compile", "upload", *kernels, "download", "check", "write"]
    assert record["kernel_ms"] == pytest.approx(sum(stages[name] for name in kernels))
    assert record["total_ms"] >= record["kernel_ms"] > 0
    assert (record["device"], record["algo"], record["solver"]) == (
        context.device.name,
        "winograd",
        "winograd-staged",
    )
    assert (record["shape"], record["dtype"]) == ([1, 1, 3, 5], "float32")
    assert record["workspace_bytes"] > 0
    assert record["error"] < 3e-6


def test_the_table_names_the_solver_the_shapes_and_each_stage(clconv):
    outcome = clconv(f"{RUN} --solver direct")
    assert "direct: (1 x 1 x 5 x 7) * (1 x 1 x 3 x 3) -> (1 x 1 x 3 x 5)" in outcome.out.splitlines()[0]
    assert {"read", "compile", "upload", "download", "write", "total", "GFLOP/s"} <= set(outcome.out.split())
    assert outcome.err == ""


def test_bias_relu_uneven_padding_and_the_weights_flag(clconv):
    np.save("b.npy", [-700.0])
    outcome = clconv(
        "run x.npy --weights w.npy -o y.npy --bias b.npy --activation relu --pad 0:1,2:0 --stride 2,1 -q"
    )
    padded = np.pad(np.load("x.npy")[0, 0], [(0, 1), (2, 0)])
    sums = scipy.signal.correlate(padded, np.load("w.npy")[0, 0], "valid", "direct")[::2]
    assert outcome.out == ""
    np.testing.assert_array_equal(np.load("y.npy")[0, 0], np.maximum(sums - 700, 0))


def test_a_dry_run_explains_every_solver_from_the_headers_alone(clconv, monkeypatch):
    monkeypatch.setattr("clconv.files.read_blocks", lambda *_: pytest.fail("the data was read"))
    solvers = {
        each["solver"]: each
        for each in clconv("run x.npy w.npy --stride 2 --dry-run --explain --json").json["solvers"]
    }
    assert len(solvers) == 19
    assert solvers["direct"]["estimate_ms"] > 0
    assert solvers["winograd-staged"]["declined"] == "needs a stride of 1; this one is 2 x 2"
    table = clconv(f"{RUN} --stride 2 --dry-run --explain").out
    assert "declines: needs a stride of 1" in table
    assert "fewer kernels to build" in table
    assert not Path("y.npy").exists()


def test_a_named_algorithm_never_gives_way(clconv):
    clconv(f"{RUN} --algo winograd --stride 2").assert_refused("needs a stride of 1", "Use --algo", "direct")


@pytest.mark.parametrize("output", ["y.npy", "y.h5 --compress gzip"])
def test_a_batch_of_none_gives_an_empty_output(clconv, output):
    np.save("x.npy", np.zeros((0, 1, 5, 7), "f4"))
    assert clconv(f"run x.npy w.npy --check -o {output}").code == 0
    assert clconv(f"info {output.split()[0]} --json").json["tensors"][0]["shape"] == [0, 1, 3, 5]


def test_a_large_kernel_on_a_large_image_runs_in_bounded_memory(clconv):
    random = np.random.default_rng(0)
    np.save("x.npy", random.standard_normal((300, 300), "f4"))
    np.save("w.npy", random.standard_normal((33, 33), "f4"))
    record = clconv(f"{RUN} --solver convgemm-explicit --max-memory 16MiB --check --json").json
    assert record["workspace_bytes"] < 16 * 2**20
    assert record["checked_outputs"] < 268 * 268
    assert record["error"] < 3e-6


@pytest.mark.filterwarnings("default")
def test_an_inf_is_contained_and_only_a_named_winograd_warns(clconv):
    x = np.load("x.npy")
    x[0, 0, 0, 0] = np.inf
    np.save("x.npy", x)
    assert clconv(f"{RUN} --check").err == ""
    outcome = clconv(f"{RUN} --check --algo winograd --force")
    assert (outcome.code, outcome.err.count("\n")) == (0, 1)
    assert outcome.err.startswith("Warning: The data holds NaN or Inf")


def test_a_result_that_cancels_to_nothing_passes_the_check(clconv):
    np.save("x.npy", np.full((12, 12), 1000.1, "f4"))
    np.save("w.npy", np.outer([1, 2, 1], [-0.1, 0, 0.1]))
    assert clconv(f"{RUN} --algo winograd --check --json").json["check_passed"]


def test_a_failed_check_exits_1_and_writes_nothing(clconv, context, monkeypatch):
    monkeypatch.setattr(ConvJob, "parameters", lambda _: {"weights": np.ones(9, "f4")})
    clconv(f"{RUN} --check").assert_refused("The check failed", code=1)
    assert not Path("y.npy").exists()


def test_reports_are_saved_as_csv_and_json(clconv):
    record = clconv(f"{RUN} --json --report r.JSON").json
    assert json.loads(Path("r.JSON").read_text()) == record
    clconv(f"{RUN} --force --report r.csv")
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert [row["name"] for row in rows] == [*(stage["name"] for stage in record["stages"]), "total"]
    clconv("run x.npy w.npy -o z.npy --report r.csv").assert_refused("r.csv exists", "--force")


@pytest.mark.parametrize(
    ("x", "w", "flags", "phrases"),
    [
        ((8, 20, 20, 3), (64, 3, 7, 7), "", ["(8 x 20 x 20 x 3) has 20 channels", "fit with --layout nhwc"]),
        ((8, 5, 20, 20), (3, 3, 5, 16), "", ["fit with --weight-layout hwio"]),
        ((8, 20, 20, 5), (3, 3, 5, 16), "", ["fit with --layout nhwc --weight-layout hwio"]),
        ((5, 20, 20, 8), (16, 5, 3, 3), "", ["with --layout chwn, or with --groups 4."]),
        ((2, 16, 20, 20), (16, 1, 3, 3), "", ["fit with --groups 16"]),
        ((20, 20), (4, 1, 3, 3), "", ["fit with --layout hw"]),
        ((5, 20, 20), (3, 3), "", ["fit with --layout nhw"]),
        ((1, 2, 4, 4), (3, 2, 5, 5), "", ["(1 x 2 x 4 x 4)", "(3 x 2 x 5 x 5)", "spans 5"]),
        ((1, 6, 9, 9), (4, 2, 3, 3), "--groups 4", ["(1 x 6 x 9 x 9)", "(4 x 2 x 3 x 3)", "must divide"]),
        ((1, 2, 0, 9), (4, 2, 3, 3), "--pad 3", ["Only the batch may be empty"]),
        ((1, 2, 9, 9), (4, 2, 3, 3), "--layout hwc", ["names 3 axes"]),
        ((1, 2, 9, 9), (4, 2, 3, 3), "--layout nchh", ["not a layout"]),
        ((1, 2, 9, 9), (1, 1, 4, 2, 3, 3), "", ["1 to 3 spatial axes"]),
        ((2**20 + 1,), (2**20 + 1,), "", ["up to 1,048,576 taps"]),
    ],
)
def test_shapes_that_do_not_fit_are_refused_with_the_cause(clconv, no_device_work, x, w, flags, phrases):
    np.save("x.npy", np.zeros(x, "f4"))
    np.save("w.npy", np.zeros(w, "f4"))
    clconv(f"{RUN} {flags}").assert_refused(*phrases)


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        (f"{RUN} --stride 0", "--stride takes numbers from 1"),
        (f"{RUN} --stride two", "--stride takes whole numbers"),
        (f"{RUN} --dilation 1,1,1", "--dilation has 3 values"),
        (f"{RUN} --pad -1", "--pad takes numbers from 0"),
        (f"{RUN} --pad 1:2:3", "a pair"),
        (f"{RUN} --pad full", "same or valid"),
        (f"{RUN} --pad 1000000", "more than its whole disk"),
        (f"{RUN} --groups 0", "--groups takes"),
        (f"{RUN} --groups x", "--groups"),
        (f"{RUN} --repeat 0", "--repeat"),
        (f"{RUN} --activation mish", "sigmoid or tanh"),
        (f"{RUN} --precision fp8", "bf16 or fp64"),
        (f"{RUN} --solver fast", "winograd-staged"),
        (f"{RUN} --algo direct --solver winograd-fused", "not a form of"),
        (f"{RUN} --max-memory lots", "takes a size"),
        (f"{RUN} --max-memory 20", "only 20 bytes may be used"),
        (f"{RUN} --compress gzip", "Write an .h5 file"),
        (f"{RUN} --report r.txt", ".csv or .json"),
        (f"{RUN} --weights w.npy", "Give the weights once"),
        (f"{RUN} --strid 2", "--stride"),
        ("run x.npy w.npy", "-o out.npy"),
        ("run", "INPUT"),
        ("walk", "walk"),
    ],
)
def test_a_bad_flag_is_refused_in_one_line(clconv, no_device_work, line, phrase):
    clconv(line).assert_refused(phrase)
