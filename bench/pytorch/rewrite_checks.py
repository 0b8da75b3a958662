"""Checks of rewrites: how fast the passes are in PyTorch, and that they are right there."""

import statistics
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
    within_tolerance,
)
from harness import Outcome, Site
from problem_lists import Row

LISTS = {name: problem_lists.read(name) for name in ("layers", "reported", "narrow")}
# The geometric mean by which deep tuning must beat cudnn.benchmark. narrow.csv is only reported.
LEAST_GAIN = {"layers": 1.35, "reported": 1.40}
LEAST_GAIN_OF_A_CASE = 0.95
# Layers on which a quick sweep finds rewrites.
BF16 = problem_lists.read("layers", ("resnet-stem", "regnety-28"))
F32 = problem_lists.read("layers", ("hifigan-32", "hifigan-head"))


def judge_gains(name: str, theirs: dict[str, float], ours: dict[str, float]) -> Findings:
    """From each case's time under cudnn.benchmark and under tunerd."""
    gains = {case: theirs[case] / ours[case] for case in theirs}
    mean, worst = statistics.geometric_mean(gains.values()), min(gains, key=gains.__getitem__)
    figure = f"{mean:.3f}x cudnn.benchmark's speed in {len(gains)} cases"
    least = f"{gains[worst]:.3f}x in {worst}"
    if name not in LEAST_GAIN:
        return {"mean": (mean >= 1, f"{figure}, at worst {least}", "at least 1x")}
    return {
        "mean": (mean >= LEAST_GAIN[name], figure, f"at least {LEAST_GAIN[name]}x"),
        "worst": (gains[worst] >= LEAST_GAIN_OF_A_CASE, least, f"at least {LEAST_GAIN_OF_A_CASE}x"),
    }


def passes(name: str, site: Site, take_gpu: TakeGpu) -> Findings:
    start = partial(site.start, "pass_jobs.times", rows=LISTS[name])
    jobs = [start((), benchmark=True), start(RUN_WITHOUT_SWEEPS)]
    take_gpu()
    theirs, ours = (run_alone(site, job) for job in jobs)
    rows = site.tunerctl("query", str(problem_lists.FOLDER / f"{name}.csv"))
    answers = {f"{row['name']} {row['pass']}": row for row in rows}
    site.save_table(
        {"case": case, "benchmark_us": f"{theirs.result[case]:.1f}"}
        | {"tunerd_us": f"{ours.result[case]:.1f}", "rewrite": row["rewrite"] or ""}
        for case, row in answers.items()
    )
    deep = sum(row["effort"] == "deep" for row in rows)
    return judge_gains(name, theirs.result, ours.result) | {
        "served": only_hits(ours),
        "tuned": (deep == len(rows), f"{deep} of {len(rows)} cases are deep in --db", "all"),
    }


def judge_digests(a: dict[str, int], b: dict[str, int]) -> Finding:
    differing = [case for case in a if a[case] != b[case] or a[case] == 0]
    figure = f"{len(differing)} of {len(a)} cases differ or are all zero {differing[:3]}"
    return not differing, figure, "none"


def judge_elements(outcome: Outcome, rewritten: bool | None) -> Finding:
    """`rewritten` is whether rewrites must have run or must not, if either."""
    is_right, errors, tolerance = within_tolerance(outcome.result["errors"])
    is_served, counts, hits = only_hits(outcome)
    copies = outcome.result["copies"]
    wanted = {True: "some copy kernels", False: "no copy kernel", None: "any copy kernels"}
    return (
        is_right and is_served and rewritten in (None, copies > 0),
        f"{errors}; {copies} copy kernels; {counts}",
        f"{tolerance}; {wanted[rewritten]}; {hits}",
    )


def elements(name: str, site: Site, take_gpu: TakeGpu) -> Findings:
    start = partial(site.start, prefix=RUN_WITHOUT_SWEEPS, rows=LISTS[name])
    jobs = [start("pass_jobs.elements", deterministic=on) for on in (False, True)]
    jobs += [start("pass_jobs.digests") for _ in range(2)]
    take_gpu()
    usual, deterministic, a, b = (job.run() for job in jobs)
    return {
        "against f64": judge_elements(usual, rewritten=True),
        "deterministic against f64": judge_elements(deterministic, rewritten=True),
        "bit for bit": judge_digests(a.result, b.result),
    }


def rewrites(rows: list[Row], how: dict[str, object], site: Site, take_gpu: TakeGpu) -> Finding:
    variables = {"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    job = site.start("pass_jobs.elements", RUN_WITHOUT_SWEEPS, variables, (), rows=rows, **how)
    take_gpu()
    return judge_elements(job.run(), rewritten=True)


def without_tf32(site: Site, take_gpu: TakeGpu) -> Findings:
    """A rewrite that used TF32 would be far outside the tolerance of f32."""
    start = partial(site.start, "pass_jobs.elements", RUN_WITHOUT_SWEEPS, rows=F32)
    jobs = [start(allow_tf32=on) for on in (True, False)]
    take_gpu()
    on, off = (job.run() for job in jobs)
    return {"on": judge_elements(on, rewritten=True), "off": judge_elements(off, rewritten=None)}


def turned_off(site: Site, take_gpu: TakeGpu) -> Finding:
    job = site.start("pass_jobs.elements", run_with("--on-miss=skip", "--no-rewrites"), rows=BF16)
    take_gpu()
    return judge_elements(job.run(), rewritten=False)


PASSES = {
    f"passes-{name}": Check(partial(passes, name), alone=True, tuned=rows, timeout_s=180)
    for name, rows in LISTS.items()
}
ELEMENTS = {
    f"elements-{name}": Check(partial(elements, name), alone=True, tuned=LISTS[name], timeout_s=180)
    for name in ("layers", "narrow")
}


def _in_a_job(rows: list[Row], **how: object) -> Check:
    return Check(partial(rewrites, rows, how), tuned=rows)


REWRITES = {
    "rewrites-autocast": _in_a_job(BF16, way="autocast"),
    "rewrites-compile": _in_a_job(BF16, way="compile"),
    "rewrites-graph-capture": _in_a_job(BF16 + F32, way="graph-capture"),
    "rewrites-threads": _in_a_job(BF16 + F32, way="threads"),
    "rewrites-deterministic": _in_a_job(BF16, deterministic=True),
    "rewrites-benchmark": _in_a_job(BF16, benchmark=True),
    "rewrites-tf32": Check(without_tf32, tuned=F32),
    "no-rewrites": Check(turned_off, tuned=BF16),
}
