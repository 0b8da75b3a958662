"""Trains each model in fresh processes, with and without tunerd, and judges the medians.

Processes import and build their models ahead, on the CPU, and take turns on the
GPU. OUT/benchmark.json is written after each; report.py turns it into the docs.
"""

import argparse
import contextlib
import itertools
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import harness
from harness import Job, JobError, Site
from results import MODELS, MODES, Results, judge

MAX_WAITING_JOBS = 16  # Each holds PyTorch and a model in the host's memory.


@dataclass
class Turn:
    model: str
    mode: str
    site: Site
    job: Job


def _schedule(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """Round by round, so that a run that is cut short has all modes of its models."""
    for repeat in range(options.repeats):
        modes = sorted(MODES, key=lambda mode: not mode.endswith("cold"))
        if repeat >= options.search_repeats:
            modes = ["default", "warm"]
        for model in options.models:
            for mode in modes[::-1] if repeat % 2 else modes:
                yield model, mode


def start_turns(options: argparse.Namespace, stack: contextlib.ExitStack) -> Iterator[Turn]:
    def new_site(name: str, tuned: bool = False) -> Site:
        site = Site(name, options, options.db if tuned else None)
        stack.callback(site.close)
        # The driver keeps what it has compiled, and cudnn.benchmark's search compiles for seconds.
        site.environment["CUDA_CACHE_PATH"] = str(site.folder / "compiled")
        return site

    # The other modes run where the model's first cold run has been, unless it was tuned ahead.
    warm = {m: new_site(f"{m}-warm", True) for m in options.db_models if options.db}
    bare: dict[str, Site] = {}
    for number, (model, mode) in enumerate(_schedule(options)):
        with_tunerd = mode == "cold" or mode.startswith("warm")
        sites = warm if with_tunerd else bare
        if mode.endswith("cold"):
            site = new_site(f"{model}-{mode}{number}")
            sites.setdefault(model, site)
        else:
            site = sites[model]
        prefix = harness.RUN if with_tunerd else ()
        job = site.start("model_jobs.train", prefix, model=model, benchmark="benchmark" in mode)
        yield Turn(model, mode, site, job)


def when_all_wait(turns: Iterator[Turn], batch_size: int) -> Iterator[Turn]:
    """Starts the turns' jobs in batches, and yields a batch once all its jobs have imported."""
    while batch := list(itertools.islice(turns, batch_size)):
        for turn in batch:
            turn.job.await_imports()
        yield from batch


def _take(turn: Turn) -> dict[str, Any]:
    idle_daemon = False
    try:
        if turn.mode.startswith("warm"):
            turn.site.start_daemon()
        outcome = turn.job.run()
        counts = outcome.counts()
        idle_daemon = turn.mode != "cold" and counts["hits"] == sum(counts.values())
    finally:
        if not idle_daemon:  # Its worker would hold a context into the next turn.
            turn.site.stop_daemon()
    return {"model": turn.model, "mode": turn.mode, **outcome.result, **counts}


def _prime(options: argparse.Namespace) -> None:
    """Fills the page cache, for all modes alike."""
    with contextlib.closing(Site("prime", options)) as site:
        jobs = [site.start("model_jobs.one_step", (), model=model) for model in options.models]
        for job in jobs:
            job.resume()
        for job in jobs:
            job.finish()


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--db-models", nargs="*", choices=MODELS, default=["hifigan"], help="what --db is tuned for"
    )
    parser.add_argument("--repeats", type=int, default=3, help="processes of each mode")
    parser.add_argument(
        "--search-repeats",
        type=int,
        default=sys.maxsize,
        help="fewer for cold and the modes with cudnn.benchmark",
    )
    parser.add_argument(
        "--budget", type=float, default=float("inf"), help="seconds after which no turn begins"
    )
    options = harness.parse_options(parser)
    if min(options.repeats, options.search_repeats) < 1:
        parser.error("every mode needs at least one repeat")
    return options


def main() -> int:
    options = _parse()
    start = time.monotonic()
    results = Results([])
    failed = False
    batch_size = min(MAX_WAITING_JOBS, len(os.sched_getaffinity(0)))
    with harness.cleanup() as stack:
        try:
            _prime(options)
        except JobError as error:
            print(f"FAIL priming: {error}", flush=True)
            failed = True
        for turn in when_all_wait(start_turns(options, stack), batch_size):
            if time.monotonic() - start >= options.budget:
                break
            try:
                run = _take(turn)
            except JobError as error:
                print(f"FAIL {turn.model} {turn.mode}: {error}", flush=True)
                failed = True
                continue
            results.runs.append(run)
            results.save(options.out / "benchmark.json")
            line = "{model} {mode}: first {first_s:.3f} s, steady {steady_s:.4f} s, "
            line += "{hits}/{nearest}/{sweeps}/{misses} hit/nearest/swept/missed"
            print(f"{time.monotonic() - start:4.0f} s", line.format(**run), flush=True)
    verdicts = [verdict for model in options.models for verdict in judge(results, model)]
    print(*verdicts, sep="\n")
    return int(failed or not all(verdict.passed for verdict in verdicts))


if __name__ == "__main__":
    sys.exit(main())
