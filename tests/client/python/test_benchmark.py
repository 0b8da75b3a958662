"""How bench/pytorch judges and shows its figures."""

import contextlib
import os
import subprocess
import sys
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import report
from benchmark import start_turns, when_all_wait
from harness import Job, JobError, Outcome
from results import MODES, Results, judge


def results_with(warm_steps, model="hifigan", **changes):
    """`changes` has the figures in which a mode differs."""
    same = {"model": model, "first_s": 1, "steady_s": 0.1, "peak_bytes": 2e9, "hits": 1}
    same |= {"gpu": "<GPU>", "torch": "2", "cudnn": 91900}
    runs = [same | {"mode": mode} for mode in MODES if mode != "warm"]
    runs += [same | {"mode": "warm", "steady_s": step} for step in warm_steps]
    changes = {"benchmark-cold": {"first_s": 10}} | changes
    return Results([run | changes.get(run["mode"], {}) for run in runs])


def failures(results):
    (model,) = results.models()
    return [verdict.name for verdict in judge(results, model) if not verdict.passed]


def test_the_median_is_held_to_the_bound():
    assert failures(results_with([0.061, 0.061, 0.5])) == []
    assert failures(results_with([0.01, 0.063, 0.063])) == ["hifigan steady, warm to default"]


def test_a_missing_mode_fails_its_bounds():
    assert len(failures(results_with([]))) == 4


@pytest.mark.parametrize(
    ("changes", "failed"),
    [
        ({}, []),
        ({"default": {"steady_s": 0.098}}, ["steady, warm to default"]),
        (
            {"benchmark": {"steady_s": 0.094}, "cold": {"steady_s": 0.09}},
            ["steady, warm to benchmark"],
        ),
        ({"cold": {"first_s": 5.1}}, ["first, cold to benchmark-cold"]),
        ({"warm": {"peak_bytes": 2.21e9}}, ["peak memory, warm to default"]),
    ],
)
def test_regnety_has_bounds_of_its_own(changes, failed):
    results = results_with([0.086], "regnety-3.2gf", **changes)
    assert failures(results) == [f"regnety-3.2gf {name}" for name in failed]


@pytest.mark.parametrize(
    ("model", "cold", "failed"),
    [
        ("convnext-t", {"first_s": 6.9, "steady_s": 0.102}, []),
        ("convnext-t", {"first_s": 7.1}, ["first, cold to benchmark-cold"]),
        ("positional-1d", {"first_s": 20}, []),
        ("unet3d", {"steady_s": 0.104}, ["steady, cold to default", "steady, cold to benchmark"]),
    ],
)
def test_a_cold_run_must_start_sooner_and_be_no_slower(model, cold, failed):
    results = results_with([0.1], model, cold=cold, default={"first_s": 3})
    assert failures(results) == [f"{model} {name}" for name in failed]


def test_each_cold_run_has_an_empty_compile_cache_which_only_its_own_side_inherits(
    home, monkeypatch
):
    monkeypatch.setattr("harness.Site.start", lambda *_, **__: None)
    options = SimpleNamespace(models=["unet3d"], repeats=2, search_repeats=2, db_models=[])
    vars(options).update(db=None, out=home, device="cpu")
    users = {}
    with contextlib.ExitStack() as stack:
        for turn in start_turns(options, stack):
            users.setdefault(turn.site.environment["CUDA_CACHE_PATH"], []).append(turn.mode)
    assert list(users.values()) == [
        ["benchmark-cold", "default", "benchmark", "benchmark", "default"],
        ["cold", "warm", "warm-benchmark", "warm-benchmark", "warm"],
        ["cold"],
        ["benchmark-cold"],
    ]


def test_no_job_starts_up_during_another_s_turn():
    events = []

    def turns():
        for name in "abc":
            events.append(f"{name} starts")
            job = SimpleNamespace(await_imports=partial(events.append, f"{name} waits"))
            yield SimpleNamespace(name=name, job=job)

    for turn in when_all_wait(turns(), 2):
        events.append(f"{turn.name} runs")
    assert ", ".join(events) == (
        "a starts, b starts, a waits, b waits, a runs, b runs, c starts, c waits, c runs"
    )


@pytest.mark.parametrize(
    ("script", "failure"), [("exit 1", "ended early"), ("exec sleep 60", "was silent")]
)
def test_a_job_that_fails_to_import_says_how_in_its_turn(home, monkeypatch, script, failure):
    if failure == "was silent":
        monkeypatch.setattr("harness.TIMEOUT_S", 0.01)
    job = Job(["sh", "-c", script], os.environ, home / "job.log")
    job.await_imports()
    with pytest.raises(JobError, match=failure):
        job.run()


def test_the_table_and_the_chart_show_the_medians():
    results = results_with([0.05, 0.06, 0.5])
    assert "|  | tunerd warm | 1.00 s | 60.0 ms | 2.00 GB | 3 |" in report.table(results)
    assert "60.0 ms" in ElementTree.fromstring("".join(report.chart(results))).itertext()


@pytest.mark.usefixtures("preload")
def test_the_counts_are_those_of_a_real_summary(build, socket):
    torch = f"ctypes.CDLL('{build}/tests/client/fake/libfake_torch.so')"

    def counts(flags, *batches):
        job = "import ctypes\n" + "".join(f"{torch}.RunStep(b'batch={n}')\n" for n in batches)
        command = ["tunerctl", "run", f"--socket={socket}", *flags, "--", sys.executable, "-c", job]
        return Outcome({}, subprocess.run(command, capture_output=True, text=True).stderr).counts()

    assert counts(["--exact-sizes"], 8) == {"hits": 0, "nearest": 0, "sweeps": 1, "misses": 0}
    assert counts(["--on-miss=skip"], 8, 9, 10, 100, 200, 400) == {
        "hits": 1,
        "nearest": 2,
        "sweeps": 0,
        "misses": 3,
    }


def test_a_job_s_log_is_counted():
    log = "tunerd: fwd f32: cache eng1\n-- mark\ntunerd: fwd f32: heuristic (not in the cache)\n"
    outcome = Outcome({}, log + "tunerd: 1 hit, 2 sweeps, 3 misses; 1.00 s spent\n")
    assert outcome.counts() == {"hits": 1, "nearest": 0, "sweeps": 2, "misses": 3}
    assert (outcome.served("cache"), outcome.after_mark().served("cache")) == (1, 0)
