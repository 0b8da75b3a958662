"""What a check is. It starts its jobs, which import meanwhile, calls `take_gpu`, and judges."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harness import Job, Outcome, Site
from problem_lists import Row

Finding = tuple[bool, str, str]  # Whether it passed, the figure, and its bound.
Findings = dict[str, Finding]  # By name, for a check whose jobs answer several questions.
TakeGpu = Callable[[], None]


@dataclass(frozen=True)
class Check:
    run: Callable[[Site, TakeGpu], Finding | Findings]
    alone: bool = False  # It times something, or fills the GPU.
    tuned: Sequence[Row] = ()  # Its site's cache has these, from --db or from a quick sweep.
    timeout_s: float = 90


def run_with(*flags: str) -> tuple[str, ...]:
    return ("tunerctl", "run", *flags, "--")


# A job that cannot change the entries that it is checked on, or take another size's.
RUN_WITHOUT_SWEEPS = run_with("--on-miss", "skip", "--exact-sizes")


def run_alone(site: Site, job: Job) -> Outcome:
    """Runs the job beside no import and no earlier daemon's worker, and leaves no worker."""
    site.await_imports()
    site.stop_daemon()
    outcome = job.run()
    site.stop_daemon()
    return outcome


def step_in_turn(steps: Mapping[Job, int]) -> None:
    """Gives each job so many steps, one at a time and in turn.

    A step may be as slow as the host, whose speed drifts from second to second.
    """
    for step in range(max(steps.values())):
        for job in (job for job, count in steps.items() if step < count):
            job.resume()
            job.await_pause()


def only_hits(outcome: Outcome) -> Finding:
    counts = outcome.counts()
    return 0 < counts["hits"] == sum(counts.values()), f"{counts}", "nothing but hits"


def within_tolerance(errors: dict[str, float]) -> Finding:
    """`errors` has each case's worst element, as a share of the tolerance."""
    worst = max(errors, key=errors.__getitem__)
    return (
        all(error <= 1 for error in errors.values()),
        f"the worst element of {len(errors)} cases is off by {errors[worst]:.2f} of the "
        f"tolerance, in {worst}",
        "at most 1",
    )
