"""Padding that mirrors the input, repeats its edges or wraps round."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import (
    FOR_ANY_EXTENTS,
    as_cpu,
    assert_right,
    expected,
    keywords_of,
    layer,
    operands,
    plans,
    recorded_device,
    run_guarded,
    solver_named,
    suited_to,
)

import clconv as api
from clconv import selector
from clconv.api import windowed
from clconv.ops.padding import padding
from clconv.parse import keys
from clconv.plan import Plan
from clconv.runtime import transfers

MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}  # with NumPy's names


@pytest.mark.parametrize(
    ("mode", "row"),
    [
        ("reflect", [3, 2, 1, 2, 3, 2, 1]),
        ("replicate", [1, 1, 1, 2, 3, 3, 3]),
        ("Circular", [2, 3, 1, 2, 3, 1, 2]),
    ],
)
def test_each_mode_pads_as_torch_does(mode, row):
    assert api.conv([1, 2, 3], [1], padding=2, padding_mode=mode).tolist() == row
    assert api.Convolution([1], padding=2, padding_mode=mode)([1, 2, 3]).tolist() == row


@settings(max_examples=100)
@given(st.data(), st.sampled_from([*MODES]), st.sampled_from(["w", "hw", "dhw"]), st.booleans())
def test_the_padded_copy_is_numpys_in_any_layout(context, data, mode, space, is_cpu):
    size = data.draw(st.tuples(*[st.integers(2, 9)] * len(space)))
    most = [{"reflect": each - 1, "circular": each}.get(mode, 12) for each in size]
    pads = [data.draw(st.tuples(st.integers(0, each), st.integers(0, each))) for each in most]
    widest = data.draw(st.integers(0, len(space) - 1))
    pads[widest] = pads[widest][0], most[widest]
    layout = "".join(data.draw(st.permutations(f"nc{space}")))
    channels = data.draw(st.sampled_from([1, 3, 300]))
    problem = layer(2, channels, 1, size, 1, pad=tuple(pads), layout=layout, padding_mode=mode)
    launch = padding(problem, as_cpu(context.device) if is_cpu else replace(context.device, type="gpu"))
    copy = replace(problem, filters=channels)  # whose output has the padded input's shape
    x = operands(problem)["input"]

    result = run_guarded(context, copy, Plan((launch,), specialised=False), {"input": x})

    widths = [dict(zip(space, pads, strict=True)).get(letter, (0, 0)) for letter in layout]
    assert_array_equal(result, np.pad(x, widths, MODES[mode]))


@pytest.mark.parametrize("solver", [*FOR_ANY_EXTENTS, solver_named("fft")], ids=lambda solver: solver.name)
def test_every_solver_convolves_the_padded_copy(context, device, solver):
    problem = layer(2, 4, 6, (7, 8), 3, pad=(1, (2, 0)), groups=2, bias=True, padding_mode="reflect")
    plan = next(iter(plans(solver, problem := suited_to(solver, problem), device).values()))
    assert_right(context, solver, problem, replace(plan, specialised=False))


def test_a_large_layer_keeps_its_solver_and_its_layout():
    zeros = layer(32, 64, 64, (56, 56), 3, pad=1, layout="nhwc", precision="fp16")
    problems = zeros, replace(zeros, padding_mode="circular")
    plain, padded = (selector.rank(each, recorded_device("h100")).candidates[0].plan for each in problems)
    assert [each.stage for each in padded.launches] == ["pad", *(each.stage for each in plain.launches)]


def test_a_solver_declines_where_the_copy_has_no_room():
    problem = layer(1, 1, 1, (14, 14), 3, pad=1, padding_mode="reflect")
    device, solver = (
        replace(recorded_device("zen"), memory_bytes=problem.least_bytes + 1000),
        solver_named("direct"),
    )
    answer = solver.plan(problem, device, next(iter(solver.configs(problem, device))))
    assert answer.reason == "needs 1 KiB of workspace for the padded input; there is room for 1000 bytes"


@pytest.fixture(params=MODES)
def case(request):
    options = {"layout": "hwc", "padding_mode": request.param}
    problem = layer(1, 2, 3, (150, 61), 3, stride=(2, 1), dilation=(2, 1), pad=((3, 2), (0, 4)), **options)
    arrays = operands(problem, integers=True)
    return problem, *arrays.values(), expected(problem, arrays)


def test_a_file_in_blocks_has_no_seams_and_passes_its_check(clconv, case):
    problem, x, w, truth = case
    np.save("x.npy", x)
    np.save("w.npy", w)
    flags = f"--layout hwc --stride 2,1 --dilation 2,1 --pad 3:2,0:4 --pad-mode {problem.padding_mode}"
    for memory, is_cut in (("60KiB", True), ("1GiB", False)):
        line = f"run x.npy w.npy {flags} --algo direct -o y.npy --force --check --json --max-memory {memory}"
        record = clconv(line).json
        assert (record["blocks"] > 1, record["error"], keys.parse(record["problem"])) == (is_cut, 0, problem)
        assert_array_equal(np.load("y.npy"), truth)


def test_an_array_in_chunks_or_in_slabs_has_none_either(context, monkeypatch, case):
    problem, x, w, truth = case
    monkeypatch.setattr(transfers.transfers_of(context), "shares_memory", False)
    monkeypatch.setattr(windowed, "SLAB_BYTES", 2**15)
    assert bool(windowed.slabs_of(problem)) == (problem.padding_mode != "circular")
    for given_x in (x, da.from_array(x, (49, 61, 1)), da.from_array(x, (74, 20, 2))):
        assert_array_equal(api.conv(given_x, w, algo="direct", **keywords_of(problem)), truth)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--pad 1 --pad-mode mirror", "zeros, reflect, replicate or circular"),
        ("--pad 5 --pad-mode reflect", "height of 5 by at most 4, not by 5"),
        ("--pad 0,0:8 --pad-mode circular", "width of 7 by at most 7, not by 8"),
        ("--pad 1 --pad-mode reflect --transposed", "Leave --pad-mode out"),
    ],
)
def test_what_torch_refuses_is_refused(clconv, no_device_work, flags, phrase):
    clconv(f"run x.npy w.npy -o y.npy {flags}").assert_refused(phrase)


def test_pythons_users_are_told_the_keyword():
    with pytest.raises(api.Error, match="Lower `padding`, or choose another `padding_mode`"):
        api.conv([1, 2], [1], padding=2, padding_mode="reflect")
