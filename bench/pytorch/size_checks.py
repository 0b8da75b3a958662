"""Checks of nearest sizes: jobs whose input changes, and what an answer loses as it is carried."""

import random
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import problem_lists
from check import (
    RUN_WITHOUT_SWEEPS,
    Check,
    Finding,
    Findings,
    TakeGpu,
    only_hits,
    run_alone,
    run_with,
    step_in_turn,
    within_tolerance,
)
from harness import RUN, Site
from problem_lists import Row
from results import NOISE

SKIP = ("--on-miss", "skip")


@dataclass(frozen=True)
class Series:
    """The frames of HiFi-GAN's input, or the width of ResNet-50's."""

    middle: int
    new: Sequence[int]
    unseen: int  # No timed step has it, so it cannot have been tuned.
    later_bound: float


def _shuffled(sizes: Iterable[int], *left_out: int) -> list[int]:
    kept = [size for size in sizes if size not in left_out]
    return random.Random(0).sample(kept, len(kept))


SERIES = {
    "hifigan": Series(128, _shuffled((*range(89, 172, 6), 172), 95), 95, 0.68),
    "resnet50-wide": Series(1088, _shuffled(range(864, 1345, 32), 1088, 896), 896, 1.03),
}


def _at_most(ours: Sequence[float], default: Sequence[float], bound: float) -> Finding:
    """Each step is compared with the default's at the same size."""
    ratio = statistics.median(a / b for a, b in zip(ours, default, strict=True))
    times = " for ".join(f"{statistics.median(steps) * 1e3:.1f} ms" for steps in (ours, default))
    return ratio <= bound, f"{ratio:.3f}x the default's, {times}", f"at most {bound}x"


def judge_steps(model: str, steps: dict[str, dict[str, list[float]]]) -> Findings:
    """From the "first" and "later" steps at the new sizes, in each mode."""
    default, ours = steps["default"], steps["run"]
    return {
        "first step": _at_most(ours["first"], default["first"], 0.6),
        "later steps": _at_most(ours["later"], default["later"], SERIES[model].later_bound),
        **{
            f"untuned, {mode}": _at_most(steps[mode]["first"], default["first"], 1.1)
            for mode in ("skip", "skip and save shapes")
        },
    }


def changing_sizes(model: str, site: Site, take_gpu: TakeGpu) -> Findings:
    series = SERIES[model]
    untuned = site.neighbour("untuned")
    saving = run_with(*SKIP, "--save-shapes", str(site.folder / "shapes.csv"))
    modes = {  # Where and how each runs, and its rounds of later steps.
        "default": (site, (), 2),
        "skip": (untuned, run_with(*SKIP), 0),
        "skip and save shapes": (untuned, saving, 0),
        "run": (site, RUN, 2),
    }
    sizes = {"model": model, "middle": series.middle, "new": series.new}
    jobs, steps = {}, {}
    for mode, (where, prefix, rounds) in modes.items():
        jobs[mode] = where.start(
            "model_jobs.changing_sizes", prefix, None, (), rounds=rounds, **sizes
        )
        steps[jobs[mode]] = 1 + len(series.new) * (1 + rounds)
    last = site.start("model_jobs.layer_errors", run_with(*SKIP), model=model, size=series.unseen)
    take_gpu()
    step_in_turn(steps)
    outcomes = {mode: job.run() for mode, job in jobs.items()}
    compared = last.run()
    misses = min(outcomes[mode].counts()["misses"] for mode in jobs if mode.startswith("skip"))
    nearest = min(outcome.counts()["nearest"] for outcome in (outcomes["run"], compared))
    return judge_steps(model, {mode: outcome.result for mode, outcome in outcomes.items()}) | {
        "against f64": within_tolerance(compared.result),
        "served": (
            misses > 0 and nearest > 0,
            f"{misses} misses when untuned, {nearest} nearest answers when tuned",
            "some of each",
        ),
    }


# How many times the tuned size, as factors of the batch and of the last axis.
RATIOS = {"1/16": (0.25, 0.25), "1/4": (0.5, 0.5), "1/2": (1, 0.5), "3/4": (1, 0.75)}
RATIOS |= {"3/2": (1, 1.5), "2": (1, 2), "4": (2, 2), "16": (4, 4)}
CARRIED = ("resnet-stem", "regnety-28", "resnext-56", "r2plus1d-space", "hifigan-256", "hifigan-32")


def resized(row: Row, ratio: str, batch_factor: float, last_factor: float) -> Row:
    batch, *others, last = problem_lists.sizes(row["input"])
    sizes = (round(batch * batch_factor), *others, round(last * last_factor))
    return row | {"name": f"{ratio} {row['name']}".strip(), "input": "x".join(map(str, sizes))}


def judge_loss(answered: Sequence[str], times: dict[str, dict[str, float]]) -> Findings:
    """`answered` are the cases that got a nearest answer. A name begins with its ratio."""
    cases = {ratio: [c for c in answered if c.split()[0] == ratio] for ratio in RATIOS}
    findings = {
        "answered": (
            bool(cases["3/4"] and cases["3/2"]),
            ", ".join(f"{len(found)} cases at {ratio}" for ratio, found in cases.items()),
            "some at 3/4 and at 3/2",
        )
    }
    for ratio in filter(cases.get, cases):
        to_exact, to_default = (
            [times["nearest"][case] / times[mode][case] for case in cases[ratio]]
            for mode in ("exact", "default")
        )
        mean = statistics.geometric_mean(to_default)
        findings[f"at {ratio}"] = (
            mean <= 1 + NOISE,
            f"{statistics.geometric_mean(to_exact):.3f}x the time of an exact answer "
            f"(at worst {max(to_exact):.2f}x), {mean:.3f}x the default's "
            f"(at worst {max(to_default):.2f}x)",
            f"at most {1 + NOISE}x the default's",
        )
    return findings


def nearest_loss(site: Site, take_gpu: TakeGpu) -> Findings:
    """Times the sizes that are answered. To see further, raise kMaxSizeRatio in conv/nearest.h."""
    tuned = [resized(row, "", 0.25, 1) for row in problem_lists.read("layers", CARRIED)]
    rows = [resized(row, ratio, *factors) for ratio, factors in RATIOS.items() for row in tuned]
    file = site.folder / "list.csv"
    take_gpu()
    site.tunerctl("tune", problem_lists.write(tuned, file))
    answers = site.tunerctl("query", "--nearest", problem_lists.write(rows, file))
    answers = [answer for answer in answers if answer["outcome"] == "nearest"]
    rows = [row for row in rows if any(answer["name"] == row["name"] for answer in answers)]
    if not rows:
        return judge_loss([], {})
    prefixes = ((), run_with(*SKIP), RUN_WITHOUT_SWEEPS)
    default, nearest, exact = (site.start("pass_jobs.times", p, rows=rows) for p in prefixes)
    outcomes = {"default": run_alone(site, default), "nearest": run_alone(site, nearest)}
    site.tunerctl("tune", problem_lists.write(rows, file))
    outcomes["exact"] = run_alone(site, exact)
    times = {mode: outcome.result for mode, outcome in outcomes.items()}
    answered = [f"{row['name']} {row['pass']}" for row in answers]
    site.save_table(
        {"case": case} | {f"{mode}_us": f"{times[mode][case]:.1f}" for mode in times}
        for case in answered
    )
    return judge_loss(answered, times) | {"exact": only_hits(outcomes["exact"])}


SIZES = {
    f"sizes-{model}": Check(partial(changing_sizes, model), alone=True, timeout_s=180)
    for model in SERIES
}
NEAREST = {"nearest-loss": Check(nearest_loss, alone=True, timeout_s=180)}
