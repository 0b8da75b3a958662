"""How the GPU's checks come to their verdicts, on figures that are given to them."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import checks
import estimate_checks
import problem_lists
import pytest
import rewrite_checks
import size_checks
from check import Check, run_alone, step_in_turn
from harness import Job, Outcome

ROOT = Path(__file__).resolve().parents[3]


def failures(findings):
    return [name for name, (passed, _, _) in findings.items() if not passed]


@pytest.mark.parametrize(
    ("name", "gains", "failed"),
    [
        ("layers", (0.96, 1.9), []),
        ("layers", (1.0, 1.8), ["mean"]),  # Their plain mean would pass.
        ("layers", (0.94, 4), ["worst"]),
        ("reported", (0.96, 1.9), ["mean"]),
        ("narrow", (0.5, 2.1), []),
        ("narrow", (0.5, 1.9), ["mean"]),
    ],
)
def test_a_list_s_gains_are_held_to_its_bounds(name, gains, failed):
    theirs = dict(zip("ab", gains, strict=True))
    assert failures(rewrite_checks.judge_gains(name, theirs, {"a": 1, "b": 1})) == failed


@pytest.mark.parametrize(
    ("error", "copies", "misses", "rewritten", "passed"),
    [
        (1, 2, 0, True, True),
        (1.01, 2, 0, True, False),
        (math.nan, 2, 0, True, False),
        (0, 0, 0, True, False),
        (0, 2, 1, True, False),
        (0, 2, 0, False, False),
        (0, 0, 0, False, True),
        (0, 0, 0, None, True),
    ],
)
def test_right_elements_count_only_if_the_kernels_in_question_ran(
    error, copies, misses, rewritten, passed
):
    result = {"errors": {"a fwd": 0.1, "b fwd": error}, "copies": copies}
    outcome = Outcome(result, f"tunerd: 6 hits, 0 sweeps, {misses} misses; 1 s spent\n")
    assert rewrite_checks.judge_elements(outcome, rewritten)[0] == passed


def test_two_runs_agree_only_on_equal_results_that_are_not_all_zero():
    pairs = ((5, 5), (5, 6), (0, 0))
    verdicts = [rewrite_checks.judge_digests({"a": a}, {"a": b})[0] for a, b in pairs]
    assert verdicts == [True, False, False]


@pytest.mark.parametrize(
    ("model", "first", "later", "saving", "failed"),
    [
        ("hifigan", 0.59, 0.67, 1.09, []),
        ("hifigan", 0.61, 0.67, 1.09, ["first step"]),
        ("hifigan", 0.59, 0.69, 1.11, ["later steps", "untuned, skip and save shapes"]),
        ("resnet50-wide", 0.59, 1.02, 1.09, []),
        ("resnet50-wide", 0.59, 1.04, 1.09, ["later steps"]),
    ],
)
def test_steps_at_new_sizes_are_judged_by_the_median_ratio(model, first, later, saving, failed):
    def steps(first, later):  # One step waits for sweeps.
        return {"first": [first, 2 * first, 90], "later": [later, 2 * later, 90]}

    modes = {"default": {"first": [1, 2, 3], "later": [1, 2, 3]}, "run": steps(first, later)}
    modes |= {"skip": steps(1, 1), "skip and save shapes": steps(saving, 1)}
    assert failures(size_checks.judge_steps(model, modes)) == failed


def test_the_loss_is_given_for_each_ratio_that_is_answered():
    nearest = {"3/4 a fwd": 1.0, "3/2 a fwd": 1.5, "4 a fwd": 2.1, "16 a fwd": 9}
    times = {"exact": dict.fromkeys(nearest, 1), "default": dict.fromkeys(nearest, 2)}
    times["nearest"] = nearest
    findings = size_checks.judge_loss(list(nearest)[:3], times)
    assert list(findings) == ["answered", "at 3/4", "at 3/2", "at 4"]
    assert findings["at 3/2"][1].startswith("1.500x the time of an exact answer")
    assert failures(findings) == ["at 4"]
    assert failures(size_checks.judge_loss([], times)) == ["answered"]


@pytest.mark.parametrize(
    ("hifigan", "resnet", "failed"),
    [
        (0.47, 0, []),
        (0.49, 0.019, ["hifigan"]),
        (0.31, 0.021, ["hifigan", "resnet50"]),
        (None, None, ["hifigan", "resnet50"]),
    ],
)
def test_a_stated_gain_is_compared_with_the_measured_one(hifigan, resnet, failed):
    def ten_steps(seconds, saved=None):
        return Outcome({"steps": 10, "steady_s": seconds}, json.dumps({"saved_s": saved}))

    runs = (ten_steps(0.1), ten_steps(0.06, hifigan), ten_steps(0.1, resnet))
    assert failures(estimate_checks.judge_estimates(*runs)) == failed


@pytest.mark.parametrize(
    ("counted_s", "summary_without_folder", "failed"),
    [(1.02, "", []), (1.04, "", ["step"]), (1.0, "tunerd: 1 hit, 0 sweeps", ["modes"])],
)
def test_counting_is_held_to_the_noise_against_jobs_that_count_nothing(
    counted_s, summary_without_folder, failed
):
    def runs(seconds, summary):
        log = f"tunerd: a layer: cache eng1\n{summary}"
        return [Outcome({"steady_s": each}, log) for each in (0.5, seconds, 2)]

    sides = runs(counted_s, "tunerd: 1 hit, 0 sweeps"), runs(1, summary_without_folder)
    assert failures(estimate_checks.judge_counting(*sides)) == failed


@pytest.mark.parametrize("path", sorted(problem_lists.FOLDER.glob("*.csv")), ids=lambda p: p.name)
def test_tunerctl_reads_each_list_as_the_benchmarks_write_it(path, home):
    def cases(file):
        return subprocess.check_output(["tunerctl", "tune", "--dry-run", "--format=json", file])

    assert cases(problem_lists.write(problem_lists.read(path.stem), home / "a.csv")) == cases(path)


@pytest.mark.parametrize("starts_early", [True, False])
def test_no_job_imports_while_a_check_is_timed(home, monkeypatch, starts_early):
    events = home / "events"

    def start(site, import_s):
        script = (
            f"sleep {import_s}; echo imported >>$0; echo {{}}; read _; echo ran >>$0; echo {{}}"
        )
        return site.start("no.script", ("sh", "-c", script, str(events)))

    def first(site, take_gpu):
        take_gpu()
        for job in [start(site, 0)] if starts_early else [start(site, 0), start(site, 0.5)]:
            run_alone(site, job)
        return True, "", ""

    def second(site, take_gpu):
        job = start(site, 0.5)
        take_gpu()
        job.run()
        return True, "", ""

    group = {"first": Check(first, alone=True)}
    if starts_early:
        group["second"] = Check(second, alone=True)
    monkeypatch.setattr(checks, "GROUPS", {"group": group})
    monkeypatch.setattr(checks, "CHECKS", group)
    monkeypatch.setattr(sys, "argv", ["checks.py", "--device=cpu", f"--out={home}"])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert checks.main() == 0
    assert events.read_text().split() == ["imported", "imported", "ran", "ran"]


def programs(folder, **scripts):
    folder.mkdir()
    for name, script in {"nvidia-smi": "", "python3": "exit 1", **scripts}.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return folder


def gpu_check(home, *arguments):
    """The exit status, and the lines of verdicts."""
    command = [ROOT / "scripts/gpu-check", "--bin", home / "bin", "--out", home, *arguments]
    environment = {**os.environ, "PATH": f"{home}/bin:{os.environ['PATH']}"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    lines = done.stdout.splitlines()
    return done.returncode, [line for line in lines if line[:4] in ("PASS", "FAIL", "SKIP")]


@pytest.mark.parametrize(("share", "status"), [("0.801", 0), ("0.799", 1), ("", 1)])
def test_the_copies_are_judged_by_the_mean_over_all(home, share, status):
    line = "geometric mean {} of cudaMemcpyAsync in 9 copies"
    printed = f"echo x and y: {line.format(0.9)}; echo {line.format(share)}"
    programs(home / "bin", **{"tunerd-copy-bench": printed})
    (home / "deep-layers/0-deep").mkdir(parents=True)
    (home / "deep-layers/0-deep/cache.db").touch()
    returned, (_, verdict) = gpu_check(home, "copies")
    assert (returned, verdict.startswith("FAIL")) == (status, bool(status))


@pytest.mark.parametrize(
    ("script", "verdicts"),
    [("", "PASS PASS"), ("exit 1", "FAIL FAIL"), ("echo Device not supported; exit 1", "SKIP")],
)
def test_the_sanitizer_is_skipped_only_where_it_cannot_run(home, script, verdicts):
    programs(home / "bin", **{"compute-sanitizer": script})
    assert [line[:4] for line in gpu_check(home, "sanitizer")[1]] == verdicts.split()


def test_a_slow_sweep_s_pick_is_compared_with_the_released_one(home):
    def tunerctl(**times):
        rows = {
            pass_: json.dumps({"outcome": "swept", "choice": f"eng{us}", "time_us": us})
            for pass_, us in times.items()
        }
        return "case $4 in " + "".join(f"{k}) echo '{row}';; " for k, row in rows.items()) + "esac"

    # With times of minutes, no load on this machine can miss the bound on a sweep's time.
    programs(home / "bin", tunerd="", tunerctl=tunerctl(fwd=102e6, dgrad=104e6))
    released = programs(home / "old", tunerctl=tunerctl(fwd=1e8, dgrad=1e8, wgrad=1e8))
    status, lines = gpu_check(home, "--released", released, "slow")
    assert status == 1
    assert [line.split(":")[0] for line in lines if "blur-33" in line] == [
        "PASS seconds for blur-33/fwd",
        "PASS seconds for blur-33/dgrad",
        "FAIL seconds for blur-33/wgrad",
        "PASS microseconds of blur-33/fwd's pick",
        "FAIL microseconds of blur-33/dgrad's pick",
        "FAIL microseconds of blur-33/wgrad's pick",
    ]


def test_jobs_of_changing_sizes_take_one_step_each_in_turn(tmp_path):
    def job(name, steps):
        pause = "echo {}; read -r _"
        script = f"for _ in $(seq {steps}); do {pause}; printf {name} >>{tmp_path}/order; done"
        return Job(["sh", "-c", f"{script}; {pause}; echo {{}}"], os.environ, tmp_path / name)

    steps = {job("a", 3): 3, job("b", 1): 1, job("c", 2): 2}
    step_in_turn(steps)
    assert (tmp_path / "order").read_text() == "abcaca"
    assert [each.run().result for each in steps] == [{}, {}, {}]
