"""Plans and rankings for recorded devices. Nothing here needs hardware."""

from dataclasses import replace

import pytest
from support import CONV_SOLVERS, RECORDED, ROOT, layer, local_bytes_of, plans, recorded_device, whole_plans

from clconv import selector
from clconv.errors import InputError
from clconv.ops import SOLVERS
from clconv.parse import keys, tables
from clconv.problem import Conv, Transpose

LAYERS = dict(tables.read(ROOT / "benchmarks" / "shapes.csv"))
H100 = recorded_device("h100")


def best(problem, device=H100, **flags):
    return selector.choose(selector.rank(problem, device), selector.constraint(**flags))


@pytest.mark.parametrize("name", RECORDED)
def test_every_plan_respects_the_devices_limits_and_direct_always_has_one(name):
    device = recorded_device(name)
    local_bytes = local_bytes_of(device)
    for problem in LAYERS.values():
        problem = replace(problem, batch=min(8, problem.batch))
        assert plans(CONV_SOLVERS[0], problem, device)
        for plan in (
            plan for solver in CONV_SOLVERS for plan in whole_plans(solver, problem, device).values()
        ):
            launches = [launch.as_run(each) for launch in plan.launches for each in (True, False)]
            assert max(launch.group_size for launch in launches) <= device.max_group_size
            assert max(launch.local_bytes for launch in launches) <= local_bytes
            assert max(buffer.nbytes for buffer in plan.buffers) <= device.max_buffer_bytes
            assert sum(buffer.nbytes for buffer in plan.buffers) <= device.memory_bytes


def test_no_solver_takes_2_gib_of_workspace_on_a_benchmark_layer():
    candidates = [each for problem in LAYERS.values() for each in selector.rank(problem, H100).candidates]
    assert max(each.plan.workspace_bytes for each in candidates) < 2 * 2**30


def test_an_im2col_matrix_past_2_to_the_32_items_is_planned_in_bounded_slabs():
    problem = layer(1, 1, 1, (2100, 2100), 33)
    assert problem.plane * problem.terms > 2**32
    assert best(problem, solver="convgemm-explicit").plan.workspace_bytes <= 2**30


@pytest.mark.parametrize(("batch", "index"), [(1, "int"), (200, "long")])
def test_offsets_are_64_bits_wide_only_where_they_must_be(batch, index):
    candidates = selector.rank(layer(batch, 4, 4, (2048, 2048), 3), H100).candidates
    assert {launch.defines["INDEX"] for each in candidates for launch in each.plan.launches} == {index}


@pytest.mark.parametrize(
    ("problem", "solver"),
    [
        (layer(16, 320, 320, (40, 40), 3, pad=1), "winograd-wgmma"),
        (layer(16, 320, 320, (40, 40), 1), "convgemm-wgmma"),
        (layer(16, 320, 320, (40, 40), 5, pad=2, groups=320), "direct-depthwise"),
    ],
)
def test_auto_takes_the_solver_that_suits_the_kind_of_layer(problem, solver):
    chosen = best(problem)
    assert (chosen.solver.name, chosen.plan.specialised) == (solver, True)


@pytest.mark.parametrize("groups", [1, 320])
def test_winograd_and_depthwise_layers_read_nhwc_where_it_lies(groups):
    assert not best(layer(16, 320, 320, (40, 40), 3, pad=1, groups=groups, layout="nhwc")).relaid


def test_an_unusual_layout_is_transposed_for_a_layer_bound_by_memory_unless_there_is_no_room():
    problem = layer(16, 320, 320, (40, 40), 3, pad=1, groups=320, layout="chwn")
    roomy, tight = (
        best(problem, replace(H100, memory_bytes=each)).plan for each in (2**33, problem.least_bytes)
    )

    assert [launch.stage for launch in roomy.launches][::2] == ["reorder input", "reorder output"]
    assert (len(tight.launches), tight.workspace_bytes) == (1, 0)


def test_a_small_job_builds_one_kernel_that_serves_other_shapes_too():
    plan = best(layer(1, 32, 32, (16, 16), 3)).plan
    assert (len(plan.launches), plan.specialised) == (1, False)


def test_a_named_solver_that_declines_says_why_and_which_can():
    with pytest.raises(
        InputError, match=r"winograd-fused needs a 3 x 3 kernel; this one is 5 x 5\. Use --solver"
    ) as caught:
        best(layer(1, 16, 16, (20, 20), 5), solver="winograd-fused")
    assert "winograd-staged" in str(caught.value)


def test_float64_on_a_device_without_it_names_the_flag():
    with pytest.raises(InputError, match="--precision fp32"):
        best(layer(1, 1, 1, (8,), 3, precision="fp64"), recorded_device("apple"))


@pytest.mark.parametrize(
    ("name", "taps", "solver"),
    [
        ("NVIDIA A100", 45, "fft-guarded"),
        ("NVIDIA GeForce RTX 4090", 45, "stencil-direct"),
        ("NVIDIA GeForce RTX 4090", 255, "fft-guarded"),
    ],
)
def test_slow_float64_puts_off_the_change_to_the_fft(name, taps, solver):
    problem = keys.parse(f"filter=4096x4096/kernel={taps}x{taps}/to=uint16")  # which gets no float32
    assert selector.rank(problem, replace(H100, name=name)).candidates[0].solver.name == solver


@pytest.mark.parametrize(
    ("device", "name", "spilling"),
    [
        ("intel", "vgg-64x224", "64x32x8"),
        ("intel", "unet3d-32", "F(2x4x4"),
        ("amd", "stem-7x7s2", "block 8x2x4"),
    ],
)
def test_a_plan_that_spills_under_its_makers_compiler_is_not_taken(device, name, spilling):
    assert spilling not in best(LAYERS[name], recorded_device(device)).title


def test_a_tensor_past_the_largest_buffer_is_refused():
    with pytest.raises(InputError, match=r"input would take 1 GiB.*512 MiB in one buffer"):
        best(layer(1, 1, 1, (2**28,), 3), recorded_device("mali"))


def test_solver_names_are_unique():
    names = [solver.name for solver in (*SOLVERS[Conv], *SOLVERS[Transpose])]
    assert len(set(names)) == len(names)
