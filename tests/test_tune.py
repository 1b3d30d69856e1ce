"""`clconv tune` and `--tune`. Faults happen in the real child process, by way of the functions here."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support import CRASH, ROOT, crash, needs_posix

from clconv import selector
from clconv.errors import Error
from clconv.parse import keys
from clconv.runtime.discovery import open_index
from clconv.selector import store
from clconv.tuning import fixtures, lab, stopwatch
from clconv.tuning.search import Search

pytestmark = [
    pytest.mark.usefixtures("no_records", "two_children", "never_too_busy"),
    pytest.mark.filterwarnings("default"),
]

LAYER = "nchw=1x1x5x7/oihw=1x1x3x3/pad=1,1/fp32"  # of x.npy and w.npy
MATRIX = "transpose=30x70/axes=1,0/float32"
JOB = "run x.npy w.npy --pad 1 -o y.npy --force"
EXPORTED = ROOT / "tests" / "records" / "format-1.json"


def hang(*_):
    time.sleep(600)


def miscompute(index, problem, bound, plan, *rivals):
    wrong = [replace(each, extents={**each.extents, "PAD_W": 0}) for each in plan.launches]
    return fixtures.contest(index, problem, bound, replace(plan, launches=tuple(wrong)), *rivals)


def mistranspose(index, problem, bound, plan, *rivals):
    ranking = selector.rank(replace(problem, shape=problem.shape[::-1]), open_index(index).device)
    wrong = selector.choose(ranking, selector.constraint("copy", kind=type(problem))).plan
    return fixtures.contest(index, problem, bound, wrong, *rivals)


def searched(context, key=LAYER, solver="direct-depthwise"):
    problem = keys.parse(key)
    search = Search(problem, context.device, selector.constraint(solver=solver, kind=type(problem)))
    with lab.Lab(context) as children:
        search.run(children, 600, lambda _: None)
    return search


def once(monkeypatch, name, fault):
    """Have the child run `fault` in place of the next call of one of its functions."""
    begin, left = lab.Child.begin, [fault]

    def with_a_fault(self, seconds, function, *arguments):
        if function.__name__ == name and left:
            return begin(self, 1 if fault is hang else seconds, left.pop(), *arguments)
        return begin(self, seconds, function, *arguments)

    monkeypatch.setattr(lab.Child, "begin", with_a_fault)


@pytest.mark.parametrize(
    ("name", "fault", "failure"),
    [
        ("build", crash, f"The driver crashed with {CRASH}."),
        ("contest", crash, f"The driver crashed with {CRASH}."),
        ("contest", hang, "The driver did not answer within 1 seconds."),
        ("contest", miscompute, "The result is wrong: the result differs from the float64 reference"),
    ],
)
def test_a_fault_costs_one_candidate(context, monkeypatch, name, fault, failure):
    once(monkeypatch, name, fault)
    with pytest.warns(UserWarning, match="is left out") as caught:
        search = searched(context)

    (record,) = store.everything()
    *good, bad = record.trials
    assert (len(caught), len(good), bad.ms) == (1, len(search.candidates) - 1, None)
    assert bad.failure.startswith(failure)
    assert all(trial.ms > 0 for trial in good)
    assert search.ranking.candidates[0].plan != search.untuned.plan


def test_a_child_that_dies_between_trials_costs_nothing(context, monkeypatch):
    once(monkeypatch, "prepare", crash)
    search = searched(context)
    assert len(search.timed) == len(search.candidates)


def test_a_wrong_transpose_has_no_time(context, monkeypatch):
    once(monkeypatch, "contest", mistranspose)
    with pytest.warns(UserWarning, match="items differ from NumPy's"):
        searched(context, MATRIX, "transpose-copy")


def test_what_an_earlier_candidate_left_does_not_pass_for_a_result(context):
    problem = keys.parse(LAYER)
    best = selector.rank(problem, context.device).candidates[0]
    bench = fixtures.Fixture(context, problem)
    bench.verify(bench.executor(best.plan), problem.error_bound)
    idle = tuple(replace(each, extents={**each.extents, "OUT_H": 4}) for each in best.plan.launches)
    with pytest.raises(Error, match="NaN or Inf in only one"):
        bench.verify(bench.executor(replace(best.plan, launches=idle)), problem.error_bound)


def test_a_search_starts_with_the_best_guess_and_the_next_goes_on_from_there(clconv):
    guess = clconv(f"{JOB} --dry-run --json").json
    (first,) = clconv(f"tune {LAYER} --budget 0.001 --json").json["results"]
    (second,) = clconv(f"tune {LAYER} --budget 0.001 --json").json["results"]

    assert (first["tried"], first["solver"], first["config"]) == (1, guess["solver"], guess["config"])
    assert (second["tried"], second["too_busy"], second["ms"] <= second["untuned_ms"]) == (2, False, True)
    assert second["candidates"] > 20
    explained = clconv(f"{JOB} --explain")
    assert (guess["source"], explained.err) == ("model", "")
    assert "Chosen by your tuning record" in explained.out


def test_a_plan_too_slow_for_the_time_that_is_left_is_not_begun(context):
    search = Search(keys.parse(LAYER), context.device, selector.constraint(solver="direct"))
    search.candidates = {name: replace(each, estimate_ms=1) for name, each in search.candidates.items()}
    a_minute_each = SimpleNamespace(
        children=[None],
        prepare=lambda *_: None,
        build=lambda _, batch: [(each, None) for each in batch],
        contest=lambda *_: [stopwatch.Times([60_000])],
    )
    search.run(a_minute_each, 100, lambda _: None)
    assert (len(search.timed), len(search.untried) > 0) == (1, True)


def test_a_machine_that_is_too_busy_is_named_and_nothing_is_stored(clconv, monkeypatch):
    monkeypatch.setattr(stopwatch, "MOST_NOISE", -1)
    outcome = clconv(f"tune {LAYER} --json")
    (result,) = outcome.json["results"]
    assert (result["tried"], result["ms"], result["too_busy"], store.everything()) == (0, None, True, [])
    outcome.assert_refused("too busy to time", "Tune again when it is idle", code=0)


def test_plans_that_do_not_fit_the_memory_together_are_timed_one_at_a_time(context, monkeypatch):
    problem, alone = keys.parse(LAYER), []
    first, second = selector.rank(problem, context.device).candidates[:2]

    def trial(_, run, problem, candidates):
        alone.extend(candidates)
        return [stopwatch.Times([len(alone)])]

    monkeypatch.setattr(lab.Lab, "_trial", trial)
    with lab.Lab(context, replace(context.device, memory_bytes=problem.least_bytes)) as children:
        assert children.contest(problem, [first, second]) == [(1, 4), (2, 3)]
    assert alone == [first, second, second, first]


def test_tune_on_a_job_runs_the_fastest_plan_that_it_found(clconv):
    outcome = clconv(f"{JOB} --solver direct-depthwise --tune --json")
    (record,) = clconv("tune --list --json").json["records"]
    fastest = next(each for each in record["trials"] if each["solver"] == "direct-depthwise")

    assert (outcome.json["config"], outcome.json["source"]) == (fastest["config"], "user")
    assert (record["problem"], np.load("y.npy").sum()) == (LAYER, 22669)


def test_tune_on_a_transpose_in_blocks_tunes_the_block(clconv):
    array = np.arange(300 * 400, dtype="u4").reshape(300, 400)
    np.save("a.npy", array)
    result = clconv("transpose a.npy -o t.npy --max-memory 300KiB --tune --budget 0.001 --json").json
    (record,) = store.everything()

    assert (result["source"], result["blocks"] > 1) == ("user", True)
    assert keys.parse(record.problem).shape == tuple(result["block_shape"])
    assert (np.load("t.npy") == array.T).all()


def test_a_store_that_cannot_be_written_costs_one_warning_and_the_job_is_still_tuned(clconv):
    store.directory().parent.mkdir(exist_ok=True)
    store.directory().write_text("a file in the folder's place")
    outcome = clconv(f"{JOB} --solver direct-depthwise --tune --json")
    assert (outcome.json["source"], outcome.err.count("\n")) == ("user", 1)
    assert "will not be kept" in outcome.err


def test_a_job_with_nothing_to_tune_still_runs(clconv):
    outcome = clconv("transpose x.npy --axes 0,1,2,3 -o t.npy --tune")
    assert (outcome.code, np.load("t.npy").shape) == (0, (1, 1, 5, 7))
    assert "nothing to time" in outcome.err


def test_tuning_again_replaces_stale_trials(context):
    fresh = [each.kernels for _, each in searched(context, MATRIX, "transpose-copy").timed]
    path = store.path_of(context.device.name, MATRIX)
    path.write_text(path.read_text().replace(fresh[0], "0" * 12))
    searched(context, MATRIX, "transpose-copy")
    assert sorted(trial.kernels for record in store.everything() for trial in record.trials) == sorted(fresh)


@needs_posix
def test_ctrl_c_keeps_what_was_found_and_leaves_no_process(tmp_path):
    script = "import clconv.cli, clconv.tuning.stopwatch as s; s.MOST_NOISE = 1e9; clconv.cli.main()"
    command = [sys.executable, "-c", script, "tune", LAYER, "--budget", "10min"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tuner:
        while not store.everything() and tuner.poll() is None:
            time.sleep(0.02)
        children = psutil.Process(tuner.pid).children()
        tuner.send_signal(signal.SIGINT)
        out, err = tuner.communicate()

    assert (tuner.returncode, err.startswith("Interrupted. What was found is kept")) == (130, True)
    assert (LAYER in out, len(store.everything())) == (True, 1)
    assert children
    assert not any(child.is_running() for child in children)


def test_records_are_imported_listed_exported_and_cleared(clconv):
    assert clconv("tune --import", EXPORTED).out == "Imported 1 record.\n"
    assert "winograd-fused" in clconv("tune --list").out
    assert clconv("tune --export out.json --json").json["exported"] == 1
    assert Path("out.json").read_text() == EXPORTED.read_text()
    clconv("tune --export out.json").assert_refused("--force")

    assert clconv(f"tune --clear {MATRIX}").out == "Cleared 0 records.\n"
    assert clconv("tune --clear --device 0").out == "Cleared 0 records.\n"
    assert clconv("tune --clear nchw=8x64x56x56/oihw=64x64x3x3/pad=1/bias").out == "Cleared 1 record.\n"
    assert clconv("tune --list").out.startswith("No records in")


def test_an_imported_name_stays_text(clconv):
    Path("in.json").write_text(
        EXPORTED.read_text().replace("Some GPU", json.dumps("[red]\x1b[2J\ud800")[1:-1])
    )
    clconv("tune --import in.json")
    assert r"[red]\x1b[2J\ud800" in clconv("tune --list").out


def test_a_name_that_the_locale_cannot_show_is_spelt_out(clconv):
    Path("in.json").write_text(EXPORTED.read_text().replace("Some GPU", r"Zo\u00eb"))
    clconv("tune --import in.json")
    command, plain = [sys.executable, "-m", "clconv", "tune", "--list"], {"PYTHONIOENCODING": "ascii"}
    assert (
        rb"Zo\xeb" in subprocess.run(command, env=os.environ | plain, capture_output=True, check=True).stdout
    )


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ("tune", "--net resnet50"),
        ("tune --list --clear", "neither"),
        ("tune --net alexnet", "mobilenetv2, resnet50"),
        (f"tune {LAYER} --budget 0", "above zero"),
        (f"tune {LAYER} --budget nan", "above zero"),
        ("tune --import x.npy", "does not hold tuning records"),
        ("tune --import missing.json", "missing.json cannot be read"),
        (f"{JOB} --budget 5", "Give both flags"),
        (f"{JOB} --tune --dry-run", "runs none"),
    ],
)
def test_bad_arguments_are_refused_before_a_device_is_opened(clconv, no_device_work, line, phrase):
    clconv(line).assert_refused(phrase)
