"""`clconv devices --test`, cut down to one problem, and what later jobs make of its failures."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, layer, recorded_device

from clconv import selector
from clconv.ops import SOLVERS
from clconv.parse import keys
from clconv.problem import Conv
from clconv.selector import failures, store
from clconv.selector.records import Identity, Record, Trial
from clconv.tuning import fixtures, lab, selftest

pytestmark = [pytest.mark.usefixtures("no_records"), pytest.mark.filterwarnings("default")]

H100 = recorded_device("h100")
LAYER = layer(16, 320, 320, (40, 40), 3, pad=1)
JOB = "transpose m.npy -o t.npy --force --json"


@pytest.fixture
def small_test(clconv, monkeypatch):
    """The copy and one solver in place, on the matrix of m.npy."""
    np.save("m.npy", np.ones((300, 700), "f4"))
    monkeypatch.setattr(selftest, "PROBLEMS", (keys.parse("transpose=300x700/float32"),))
    monkeypatch.setattr(lab, "MOST_CHILDREN", 1)
    cases, names = selftest.cases, ("transpose-copy", "transpose-any")
    monkeypatch.setattr(
        selftest, "cases", lambda d: [each for each in cases(d) if each[1].solver.name in names]
    )


def miscopy(index, problem, bound, plan):
    """The copy stops after its first work-group."""
    if plan.result == "output":
        plan = replace(plan, launches=tuple(replace(each, groups=1, general=None) for each in plan.launches))
    return fixtures.verify(index, problem, bound, plan)


def test_a_solver_that_fails_is_reported_and_avoided_until_it_passes(
    clconv, context, small_test, monkeypatch
):
    with monkeypatch.context() as broken:
        begin = lab.Child.begin
        broken.setattr(
            lab.Child,
            "begin",
            lambda self, seconds, call, *given: begin(
                self, seconds, miscopy if call is fixtures.verify else call, *given
            ),
        )
        clconv("devices --test --report r.json").assert_refused("transpose-copy failed", code=1)
    report = json.loads(Path("r.json").read_text())
    assert {each["solver"]: (each["passed"], each["error"]) for each in report["tests"]} == {
        "transpose-copy": (False, None),
        "transpose-any": (True, 0),
    }
    assert {each["device"] for each in report["tests"]} == {context.device.name}

    assert clconv(JOB).json["algo"] == "inplace"
    assert "transpose-copy has failed on this device before" in clconv(f"{JOB} --algo copy").err

    assert [each["passed"] for each in clconv("devices --test --json").json["tests"]] == [True, True]
    assert (clconv(JOB).json["algo"], store.everything()) == ("copy", [])


def test_no_kernels_stage_has_the_name_of_one_of_the_hosts():
    source = "".join(path.read_text() for path in (ROOT / "clconv").rglob("*.py"))
    hosts = set(re.findall(r'timeline\.stage\("(.*?)"', source))
    kernels = {launch.stage for _, each in selftest.cases(H100) for launch in each.plan.launches}
    assert ("check" in hosts, "vouch" in kernels, hosts & kernels) == (True, True, set())


def test_every_solver_is_tested_on_a_device_that_has_it():
    cases = [*selftest.cases(H100), *selftest.cases(recorded_device("zen"))]
    assert {each.solver for _, each in cases} == {solver for kind in SOLVERS for solver in SOLVERS[kind]}


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("(/home/ann lee/.cache/pocl/k.cl:3:5: error: no).", "(<path>:3:5: error: no)."),
        (r'"C:\Users\Ann Lee\AppData\OCL1.cl", line 3: error', '"<path>", line 3: error'),
        ("cannot write /home/ann", "cannot write <path>"),
        ("fft/first.cl:12:3: error: no", "fft/first.cl:12:3: error: no"),
    ],
)
def test_a_failure_names_no_path_of_the_users(said, kept):
    class Failing:
        def build(self, problem, candidates):
            return [(each, said) for each in candidates]

    assert selftest.outcome_of(Failing(), LAYER, selector.rank(LAYER, H100).candidates).failure == kept


def test_a_failure_holds_for_its_driver_and_not_against_a_plan_that_was_tuned():
    def first(device=H100):
        return selector.rank(LAYER, device).candidates[0]

    usual = first()
    trial = Trial(usual.solver.name, usual.label, usual.kernels, None, "It crashed.")
    failures.remember(Conv, H100, [trial])
    assert first().solver is not usual.solver
    assert first(replace(H100, driver="600")).solver is usual.solver

    store.add(Record(Identity.of(H100), LAYER.record_key, (trial._replace(ms=1.0, failure=None),)))
    assert first().solver is usual.solver


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("--report r.json", "go with --test"),
        ("--test --report r.txt", ".json"),
        ("--test --report old.json", "--force"),
    ],
)
def test_bad_flags_are_refused_before_a_device_is_opened(clconv, no_device_work, line, phrase):
    Path("old.json").write_text("{}")
    clconv(f"devices {line}").assert_refused(phrase)
