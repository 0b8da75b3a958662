"""Runs JAX with XLA's own autotuning and under `tunerctl run`, and prints PASS or FAIL.

OUT/jax.csv has the times of single cases, and OUT/logs has what the jobs printed.
It needs bench/pytorch on PYTHONPATH, for the harness.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import harness
from harness import RUN, JobError, Outcome, Site, Verdict

JOBS = Path(__file__).resolve().with_name("jax_jobs.py")
PATIENT_RUN = ("tunerctl", "run", "--max-wait", "600", "--")
REPEATS = 3
TOLERANCE = 0.02  # Of a gradient's norm. Both sides round to TF32, in different orders.
NOISE = 1.02


class Jobs:
    """Runs jobs one after another, on one cache."""

    def __init__(self, site: Site, options: argparse.Namespace) -> None:
        self._flags = ["--small"] if options.device == "cpu" else []
        self._logs: Path = options.out / "logs"
        self._numbers = itertools.count()
        self._environment = site.environment | {
            "JAX_PLATFORMS": options.device,
            # A cached program would skip both XLA's autotuning and tunerd.
            "JAX_ENABLE_COMPILATION_CACHE": "false",
        }

    def run(self, job: str, prefix: Sequence[str] = ()) -> Outcome:
        command = [*prefix, sys.executable, str(JOBS), job, *self._flags]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        log = self._logs / f"jax-{next(self._numbers)}-{job}.log"
        log.write_text(done.stderr + done.stdout)
        if done.returncode != 0:
            raise JobError(f"{job} ended with status {done.returncode}; see {log}")
        return Outcome(json.loads(done.stdout), done.stderr)


def all_hit(name: str, outcomes: Sequence[Outcome]) -> Verdict:
    counts = [outcome.counts() for outcome in outcomes]
    passed = all(0 < each["hits"] == sum(each.values()) for each in counts)
    return Verdict(
        name, passed, str(min(counts, key=lambda each: each["hits"])), "hits and nothing else"
    )


def check_training(jobs: Jobs) -> Iterator[Verdict]:
    cold = jobs.run("train", RUN)
    print(f"the first run's first step took {cold.result['first_step_s']:.1f} s: {cold.counts()}")
    xla, warm = [], []
    for _ in range(REPEATS):
        xla.append(jobs.run("train"))
        warm.append(jobs.run("train", RUN))
    yield all_hit("the second run hits", warm)

    pairs = zip(warm[0].result["gradients"], xla[0].result["gradients"], strict=True)
    errors = [math.dist(ours, theirs) / math.hypot(*theirs) for ours, theirs in pairs]
    agree = all(error <= TOLERANCE for error in errors)
    yield Verdict("the gradients agree", agree, f"{max(errors):.1e}", f"at most {TOLERANCE}")

    for name, key, most in [("a step", "step_s", NOISE), ("the first step", "first_step_s", 1.0)]:
        ours, theirs = (statistics.median(run.result[key] for run in runs) for runs in (warm, xla))
        figure = f"{1e3 * ours:.1f} ms against XLA's {1e3 * theirs:.1f}"
        yield Verdict(name, ours < most * theirs, figure, f"under {most} times as long")


def check_layers(jobs: Jobs, site: Site) -> Iterator[Verdict]:
    # On a miss XLA gets cuDNN's own lists, so the first run times XLA's own picks.
    cold = jobs.run("layers", PATIENT_RUN)
    counts = cold.counts()
    missed = 0 < counts["misses"] == sum(counts.values())
    yield Verdict("the first run is XLA's own", missed, str(counts), "misses and nothing else")
    xla = cold.result
    warm = jobs.run("layers", RUN)
    site.save_table(
        {"case": case, "xla_us": f"{1e6 * xla[case]:.1f}", "tunerd_us": f"{1e6 * seconds:.1f}"}
        for case, seconds in warm.result.items()
    )
    yield all_hit("layers.csv hits", [warm])
    speeds = {case: xla[case] / seconds for case, seconds in warm.result.items()}
    mean, worst = statistics.geometric_mean(speeds.values()), min(speeds, key=speeds.__getitem__)
    figure = f"{mean:.2f}x, and {speeds[worst]:.2f}x at worst, on {worst}"
    yield Verdict("layers.csv over XLA", mean * NOISE >= 1, figure, f"a mean of at least 1/{NOISE}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("training", "layers"))
    options = harness.parse_options(parser)
    passed = True
    with harness.cleanup() as stack:
        site = Site("jax", options, options.db)
        stack.callback(site.close)
        jobs = Jobs(site, options)
        try:
            training = options.part == "training"
            for verdict in check_training(jobs) if training else check_layers(jobs, site):
                print(verdict, flush=True)
                passed &= verdict.passed
        except JobError as error:
            print(f"FAIL {error}")
            return 1
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
