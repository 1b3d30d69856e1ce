"""Device data, tuning records and their order of precedence. Only the last tests need hardware."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CONV_SOLVERS, ROOT, layer, recorded_device

import clconv as api
from clconv import selector
from clconv.ops import SOLVERS
from clconv.parse import keys
from clconv.plan import Accuracy
from clconv.problem import Epilogue
from clconv.runtime import source
from clconv.runtime.kernels import Kernels
from clconv.selector import records, store
from clconv.selector.knowledge import all_entries, knowledge_of, shipped_records
from clconv.selector.records import Identity, Record, Trial
from clconv.tuning.search import Search

pytestmark = pytest.mark.usefixtures("no_records")

H100 = recorded_device("h100")
ZEN = recorded_device("zen")
FAMILIES = {"nvidia-hopper": H100, "amd-zen": ZEN}
RX_6800 = "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 19.1.1, DRM 3.59, 6.11.3)"
LAYER = layer(16, 320, 320, (40, 40), 3, pad=1)
SHIPPED = layer(1, 256, 256, (56, 56), 3, pad=1)  # of VGG-16
RELEASED = records.parse((ROOT / "tests" / "records" / "first-release.json").read_bytes())


def last_of(solver, problem=LAYER, device=H100):
    """A plan that the cost model would never take."""
    return selector.Planner(problem, device).everything({solver})[-1]


def remember(times, problem=LAYER, device=H100, **changes):
    trials = []
    for solver, ms in times.items():
        candidate = last_of(solver, problem, device)
        trial = Trial(solver, candidate.label, candidate.kernels, ms, None if ms else "It crashed.")
        trials.append(trial._replace(**changes))
    store.add(Record(Identity.of(device), problem.record_key, tuple(trials)))
    return store.path_of(device.name, problem.record_key)


@pytest.mark.parametrize("accuracy", [Accuracy(1e-3), Accuracy(1e-6, mixes_windows=True)])
def test_auto_passes_over_a_solver_that_would_not_give_the_plain_sums_result(monkeypatch, accuracy):
    problem = layer(3, 24, 40, (30, 30), 1)
    usual = selector.rank(problem, H100).candidates[0].solver
    monkeypatch.setattr(usual, "accuracy", lambda _: accuracy)
    ranking = selector.rank_by.__wrapped__((), problem, H100)
    assert selector.choose(ranking, selector.constraint()).solver is not usual
    assert selector.choose(ranking, selector.constraint(solver=usual.name)).solver is usual


def choice(problem=LAYER, device=H100, **flags):
    ranking = selector.rank(problem, device)
    chosen = selector.choose(ranking, selector.constraint(**flags))
    return chosen.solver.name, ranking.source_of(chosen)


@pytest.mark.parametrize(
    ("name", "changes", "entries"),
    [
        ("h100", {}, ["gpu", "nvidia", "nvidia-hopper", "nvidia-hopper-hbm3"]),
        ("h100", {"name": "NVIDIA H200"}, ["gpu", "nvidia", "nvidia-hopper"]),
        ("h100", {"name": "NVIDIA GeForce RTX 4090"}, ["gpu", "nvidia"]),
        ("h100", {"name": "NVIDIA A100-SXM4-40GB"}, ["gpu", "nvidia", "nvidia-server"]),
        ("amd", {"name": "gfx1100", "vendor": "Advanced Micro Devices, Inc."}, ["gpu", "amd", "amd-rdna"]),
        ("amd", {"name": "gfx90a:sramecc+:xnack-"}, ["gpu", "amd", "amd-cdna"]),
        ("amd", {"name": RX_6800, "platform": "rusticl"}, ["gpu", "amd", "amd-rdna", "amd-rdna-mesa"]),
        ("amd", {"name": "AMD Radeon RX 580 (radeonsi, polaris10)", "platform": "rusticl"}, ["gpu", "amd"]),
        ("intel", {}, ["gpu", "intel"]),
        ("apple", {}, ["gpu", "apple"]),
        ("mali", {}, ["gpu", "arm"]),
        ("least", {"type": "accelerator"}, ["gpu"]),
        ("zen", {}, ["cpu", "amd-zen"]),
        ("zen", {"platform": "Portable Computing Language", "vendor": "AuthenticAMD"}, ["cpu"]),
    ],
)
def test_device_data_goes_from_the_general_to_the_particular(name, changes, entries):
    known = knowledge_of(replace(recorded_device(name), **changes))
    assert list(known.entries.items()) == [(entry, entry.startswith((*FAMILIES,))) for entry in entries]
    assert all(getattr(known.rates, name) == x for name, x in all_entries()[entries[-1]]["rates"].items())


def test_a_solver_that_a_driver_miscompiles_is_declined_there():
    usual, mesa = (selector.rank(LAYER, each) for each in (ZEN, replace(ZEN, platform="rusticl")))
    assert "convgemm-vector" in [each.solver.name for each in usual.candidates]
    assert ("convgemm-vector", "is miscompiled by Mesa") in mesa.refusals


def test_the_manual_marks_the_same_entries_as_unmeasured_as_the_data():
    lines = (ROOT / "docs" / "reference" / "tuning.md").read_text().splitlines()
    for name, entry in all_entries().items():
        (row,) = (line for line in lines if line.startswith(f"| `{name}` |"))
        assert ("Unmeasured" not in row, bool(entry["source"])) == (entry["measured"], True)


def test_every_cost_weight_names_a_file_that_can_be_launched():
    tables = (
        entry.get(name, ()) for entry in all_entries().values() for name in ("kernels", "most_registers")
    )
    weighted = {file for table in tables for file in table}
    assert weighted
    assert [file for file in weighted if "KERNEL void" not in source.expand(file)] == []


KERNEL = '#define TWICE(x) 2 * x\nint f(int a) { return TWICE(a) - -1; asm("a // b"); }\n'


def digest_of(path, text):
    path.write_text(text)
    return source.digest([str(path)])


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("}\n", "}  // a remark\n\n", True),
        ("int a", "int /* a\nremark */ a", True),
        ("{ return ", "{\n    return\n", True),
        ("2 * x", "2 \\\n    *x", True),
        ("2 * x", "3 * x", False),
        ("TWICE(x)", "TWICE (x)", False),
        ("x\nint", "x int", False),
        ("- -1", "--1", False),
        ("// b", "// c", False),
    ],
)
def test_a_digest_covers_the_code_but_no_comment_layout_or_path(tmp_path, old, new, same):
    before = digest_of(tmp_path / "here.cl", KERNEL)
    assert (digest_of(tmp_path / "there.cl", KERNEL.replace(old, new)) == before) == same


@pytest.mark.parametrize("family", FAMILIES)
def test_every_shipped_record_names_plans_that_are_offered(family):
    shipped = shipped_records(all_entries()[family]["records"])
    assert shipped
    for record in shipped:
        problem = keys.parse(record["problem"])
        planner = selector.Planner(problem, FAMILIES[family])
        solvers = {solver.name: solver for solver in SOLVERS[type(problem)]}
        assert all(planner.labelled(solvers[each["solver"]], each["config"]) for each in record["trials"])


def test_the_users_record_comes_before_the_shipped_one_and_that_before_the_model():
    assert choice(SHIPPED) == ("winograd-wgmma", "shipped")
    assert choice(SHIPPED, replace(H100, compute_units=40))[1] == "model"
    remember({"winograd-wgmma": 2.0, "direct": 1.0}, SHIPPED)
    assert choice(SHIPPED) == ("direct", "user")


def test_a_record_gives_its_configuration_to_auto_and_to_a_named_algorithm():
    remember({"winograd-wgmma": 2.0, "convgemm-explicit": 3.0, "direct": 1.0})
    ranked = selector.rank(LAYER, H100).candidates
    assert [each.plan for each in ranked[:2]] == [last_of("direct").plan, last_of("winograd-wgmma").plan]
    assert choice(algo="convgemm") == ("convgemm-explicit", "user")


def test_a_record_serves_its_layer_with_bias_and_relu_but_no_other_layer_or_device():
    remember({"winograd-wgmma": 2.0, "direct": 1.0})
    assert choice(replace(LAYER, epilogue=Epilogue(True, "relu"))) == ("direct", "user")
    others = [choice(replace(LAYER, batch=17)), choice(device=replace(H100, compute_units=66))]
    assert others == [("winograd-wgmma", "model")] * 2


def test_a_record_that_lacks_the_models_favourite_does_not_displace_it():
    remember({"direct": 1.0})
    assert [choice(), choice(algo="direct")] == [("winograd-wgmma", "model"), ("direct", "user")]


def test_a_solver_that_failed_when_tuned_comes_last():
    remember({"winograd-wgmma": None})
    *_, failed, undependable = selector.rank(LAYER, H100).candidates
    assert (failed.trial.failure, undependable.solver.name) == ("It crashed.", "fft")


def test_a_recorded_plan_that_passes_the_memory_budget_is_passed_over():
    remember({"winograd-wgmma": 1.0, "direct": 2.0})
    tight = replace(H100, memory_bytes=LAYER.least_bytes)
    assert {each.plan.workspace_bytes for each in selector.rank(LAYER, tight).candidates} == {0}


def test_a_record_can_choose_between_the_layouts():
    problem = replace(LAYER, layout="chwn")
    assert selector.rank(problem, H100).candidates[0].relaid
    remember({"winograd-wgmma": 1.0}, problem)
    assert not selector.rank(problem, H100).candidates[0].relaid


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"kernels": "0" * 12}, "kernels have changed"), ({"device": replace(H100, driver="1")}, "driver has")],
    ids=["kernels", "driver"],
)
def test_a_stale_record_costs_a_warning_and_is_not_followed(changes, cause):
    remember({"winograd-wgmma": 2.0, "direct": 1.0}, **changes)
    with pytest.warns(RuntimeWarning, match=cause):
        assert choice() == ("winograd-wgmma", "model")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: "[" * 10**5,
        lambda text: text.replace("1.0", "NaN"),
        lambda text: text.replace("1.0", "-1"),
        lambda text: text.replace("1.0", '"fast"'),
        lambda text: text.replace('"format": 1', '"format": 2'),
    ],
)
def test_a_damaged_record_costs_a_warning_that_names_its_file(spoil):
    path = remember({"winograd-wgmma": 2.0, "direct": 1.0})
    path.write_text(spoil(path.read_text()))
    with pytest.warns(RuntimeWarning, match=path.name):
        assert choice() == ("winograd-wgmma", "model")


def test_tuning_replaces_a_damaged_record_but_not_one_of_a_later_release():
    path = remember({"direct": 1.0})
    path.write_text("{")
    assert len(store.read(remember({"direct": 1.0}))) == 1
    path.write_text('{"format": 2}')
    with pytest.raises(api.Error, match="has format 2"):
        remember({"direct": 1.0})
    assert path.read_text() == '{"format": 2}'


def test_records_of_format_1_open_whole():
    (record,) = records.parse((ROOT / "tests" / "records" / "format-1.json").read_bytes())
    assert record == Record(
        Identity("Some GPU", "Some platform", "1.2.3", 40),
        "nchw=8x64x56x56/oihw=64x64x3x3/pad=1,1/fp32",
        (
            Trial("winograd-fused", "tile 64x32x8, block 16x8", "0123456789ab", 0.25),
            Trial("direct", "tile 64x1x8x28, block 8x2x4", "ba9876543210", None, "The driver gave up."),
        ),
    )


@pytest.mark.parametrize("record", RELEASED, ids=lambda record: record.problem)
def test_a_record_that_the_first_release_made_is_followed_and_not_tuned_again(record):
    """It fails once a kernel's code changes. If that does the same work, bring migrated.toml up to date."""
    device = replace(ZEN, **record.device._asdict(), vector_bytes=64, cache_bytes=2**21)
    problem = keys.parse(record.problem)
    store.add(record)

    ranking = selector.rank(problem, device)

    assert (ranking.records, ranking.stale) == ("user", None)
    assert record.trials[0] in [each.trial for each in ranking.candidates]
    search = Search(problem, device, selector.constraint(kind=type(problem)))
    assert set(search.standings.trials.values()) == set(record.trials)


@pytest.mark.parametrize(
    ("key", "solver", "true_ms", "false_ms"),
    [
        ("nchw=1x64x56x56/oihw=64x64x3x3/pad=1", "winograd-vector", 0.4, 0.003),  # 77 TFLOP/s on two cores
        ("transpose=4096x4096/float32", "transpose-copy", 2, 0.02),
    ],
)
def test_a_record_with_a_time_that_breaks_the_devices_limits_is_stale(key, solver, true_ms, false_ms):
    problem = keys.parse(key)

    def trials_to_go_on_from():
        return len(Search(problem, ZEN, selector.constraint(kind=type(problem))).standings.trials)

    remember({solver: true_ms}, problem, ZEN)
    assert (selector.rank(problem, ZEN).records, trials_to_go_on_from()) == ("user", 1)
    remember({solver: false_ms}, problem, ZEN)
    with pytest.warns(RuntimeWarning, match="stale: it has times that this device cannot reach"):
        assert (selector.rank(problem, ZEN).records, trials_to_go_on_from()) == ("shipped", 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_shipped_time_comes_near_the_devices_limits(family):
    device = FAMILIES[family]
    for record in shipped_records(f"{family}.json")[::8]:
        planner = selector.Planner(keys.parse(record["problem"]), device)
        best = selector.rank(planner.problem, device).candidates[0]
        assert not planner.is_too_fast(best, Trial("", "", "", record["trials"][0]["ms"] / 2))


def test_a_released_digest_of_other_kernels_is_stale():
    remember({"winograd-wgmma": 2.0, "direct": 1.0}, kernels=RELEASED[-1].trials[0].kernels)
    with pytest.warns(RuntimeWarning, match="kernels have changed"):
        assert choice() == ("winograd-wgmma", "model")


@settings(max_examples=150)
@given(st.data())
def test_any_value_anywhere_in_a_file_of_records_is_read_or_refused(data):
    document = json.loads((ROOT / "tests" / "records" / "format-1.json").read_text())
    record = document["records"][0]
    place = data.draw(st.sampled_from([document, record, record["device"], *record["trials"]]))
    simple = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=3)
    place[data.draw(st.sampled_from(list(place)))] = data.draw(simple | st.lists(simple, max_size=2))
    try:
        found = records.parse(json.dumps(document).encode())
    except records.Unreadable:
        return
    assert records.parse(records.dump(found).encode()) == found


def test_tuners_at_once_lose_nothing():
    def add(number):
        store.add(Record(Identity.of(H100), "one problem", (Trial("solver", str(number), "", 1.0),)))

    with ThreadPoolExecutor(8) as pool:  # each opens the lock for itself, as a process would
        list(pool.map(add, range(40)))
    (record,) = store.everything()
    assert sorted(int(trial.config) for trial in record.trials) == list(range(40))
    assert len(list(store.directory().iterdir())) == 1


@pytest.mark.parametrize("solver", CONV_SOLVERS, ids=lambda solver: solver.name)
def test_a_solvers_configurations_have_different_names(solver):
    for problem in (LAYER, layer(1, 6, 48, (17, 12), 3, groups=3), layer(1, 512, 8, (5, 5), 3)):
        names = [str(config) for config in solver.configs(problem, H100)]
        assert len(set(names)) == len(names)


@pytest.fixture(params=["build", "launch"])
def break_the_best(request, monkeypatch):
    """Make the driver itself refuse the plan that is tried first."""
    start, broken = Kernels.__init__, []

    def with_a_fault(self, context, plan, *arguments, **keywords):
        if plan.launches[0].file != "probe.cl" and plan in (broken or [plan]):
            broken.append(plan)
            if request.param == "build":
                first = plan.launches[0]
                plan = replace(
                    plan, launches=(replace(first, defines={**first.defines, "REAL": "unheard_of"}),)
                )
            start(self, context, plan, *arguments, **keywords)
            self._launches = [((*start[:2], (10**6,), None), numbers) for start, numbers in self._launches]
        else:
            start(self, context, plan, *arguments, **keywords)

    monkeypatch.setattr(Kernels, "__init__", with_a_fault)
    return request.param


@pytest.mark.filterwarnings("default")
def test_under_auto_a_plan_that_fails_gives_way_to_the_next_with_a_warning(clconv, break_the_best):
    outcome = clconv("run x.npy w.npy --pad 1 -o y.npy --explain --json")
    first, second = (each["solver"] for each in outcome.json["solvers"][:2])

    assert f"Warning: {first} gives way to {second}. OpenCL failed while" in outcome.err
    assert (outcome.json["solver"], np.load("y.npy").sum()) == (second, 22669)


def test_a_named_solver_that_fails_does_not_give_way(clconv, break_the_best):
    outcome = clconv("run x.npy w.npy --pad 1 -o y.npy --solver direct")
    assert (outcome.code, outcome.err.splitlines()[-1][:26]) == (1, "Error: OpenCL failed while")


def test_a_transpose_gives_way_unless_its_only_copy_may_have_been_touched(context, break_the_best):
    array = np.arange(48, dtype="u4").reshape(6, 8)
    truth = array.T.copy()
    if break_the_best == "launch" and context.device.type == "cpu":
        with pytest.raises(api.Error, match="running a kernel"):
            api.transpose(array, inplace=True)
    else:
        with pytest.warns(RuntimeWarning, match="gives way"):
            assert (api.transpose(array, inplace=True) == truth).all()
