"""Checks of the gain that `tunerctl run` states: that it is true, and that counting is free."""

import json
import math
import statistics
from collections.abc import Sequence
from functools import partial

import problem_lists
from check import Check, Finding, Findings, TakeGpu, run_alone, run_with, step_in_turn
from harness import RUN, Outcome, Site
from results import NOISE


def judge_estimates(default: Outcome, hifigan: Outcome, resnet: Outcome) -> Findings:
    """The last two have the summary of `run --format json` as the last line of their logs."""

    def claim(outcome: Outcome) -> float:
        saved = json.loads(outcome.log.splitlines()[-1])["saved_s"]
        return math.nan if saved is None else float(saved / outcome.result["steps"])

    claimed = claim(hifigan)
    measured = default.result["steady_s"] - hifigan.result["steady_s"]
    share = claim(resnet) / resnet.result["steady_s"]
    return {
        "hifigan": (
            abs(claimed - measured) <= 0.2 * measured,
            f"claims {claimed * 1e3:.1f} ms a step, and saves {measured * 1e3:.1f}",
            "within 20%",
        ),
        "resnet50": (share < 0.02, f"claims {share:.1%} of a step without rewrites", "under 2%"),
    }


def estimates(site: Site, take_gpu: TakeGpu) -> Findings:
    start = partial(site.start, "model_jobs.train")
    jobs = [start(prefix, model="hifigan") for prefix in ((), run_with("--format=json"))]
    jobs.append(start(run_with("--format=json", "--no-rewrites"), model="resnet50"))
    take_gpu()
    return judge_estimates(*(run_alone(site, job) for job in jobs))


def judge_counting(counted: Sequence[Outcome], uncounted: Sequence[Outcome]) -> Findings:
    """Each side's figure is the median over its processes of their median steps."""
    ours, theirs = (
        sorted(outcome.result["steady_s"] * 1e3 for outcome in side)
        for side in (counted, uncounted)
    )
    ratio = statistics.median(ours) / statistics.median(theirs)
    ranges = " for ".join(f"{times[0]:.1f} to {times[-1]:.1f} ms" for times in (ours, theirs))
    hits = min(outcome.served("cache") for outcome in (*counted, *uncounted))
    logged = [sum(o.counts()["hits"] > 0 for o in side) for side in (counted, uncounted)]
    modes: Finding = (
        hits > 0 and logged == [len(counted), 0],
        f"at least {hits} hits in each process; {logged[0]} and {logged[1]} kept a log",
        "some hits; all and none",
    )
    return {
        "step": (ratio <= 1 + NOISE, f"{ratio:.3f}x, {ranges}", f"at most {1 + NOISE}x"),
        "modes": modes,
    }


def counting(site: Site, take_gpu: TakeGpu) -> Findings:
    """ResNet-50's step is as slow as the host. A job without a folder counts nothing."""
    steps = 40
    tuner = site.start("model_jobs.one_step", RUN, model="resnet50")
    start = partial(site.start, "model_jobs.paused_steps", model="resnet50", steps=steps)
    prefixes = (RUN, (*RUN, "env", "-u", "TUNERD_JOB_DIR")) * 3
    jobs = [start(prefix, {"TUNERD_LOG": "1"}) for prefix in prefixes]
    take_gpu()
    run_alone(site, tuner)
    step_in_turn(dict.fromkeys(jobs, steps))
    outcomes = [job.run() for job in jobs]
    return judge_counting(outcomes[::2], outcomes[1::2])


ESTIMATES = {
    "estimates": Check(estimates, alone=True, tuned=problem_lists.read("hifigan")),
    "counting": Check(counting, alone=True),
}
