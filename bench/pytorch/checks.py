"""Checks what tunerd promises a PyTorch job, and prints PASS or FAIL for each promise.

In each group, checks of results share the GPU. Then those that time it or fill it take turns.
OUT/checks.jsonl gains lines as each ends, OUT/CHECK.csv has the times of single cases, and
OUT/logs has what the jobs printed.
"""

import argparse
import contextlib
import dataclasses
import json
import sys
import threading
import time
from pathlib import Path

import harness
import problem_lists
from check import Finding, Findings
from estimate_checks import ESTIMATES
from harness import JobError, Site, Verdict
from promises import DEPTHWISE, LAYERS, PROMISES
from rewrite_checks import ELEMENTS, PASSES, REWRITES
from size_checks import NEAREST, SIZES

GROUPS = {
    "promises": PROMISES,
    "rewrites": REWRITES,
    "passes": PASSES,
    "elements": ELEMENTS,
    "sizes": SIZES,
    "nearest": NEAREST,
    "depthwise": DEPTHWISE,
    "estimates": ESTIMATES,
    "layers": LAYERS,
}
CHECKS = {name: check for group in GROUPS.values() for name, check in group.items()}


class Attempt(threading.Thread):
    """One check, which waits for `may_begin` before it touches the GPU."""

    _report_lock = threading.Lock()

    def __init__(self, name: str, options: argparse.Namespace, tuned_db: Path | None) -> None:
        super().__init__(name=name, daemon=True)
        self.check = CHECKS[name]
        self.timeout_s: float = options.timeout or self.check.timeout_s
        self.is_idle = threading.Event()  # Its jobs have imported, or it has ended.
        self.may_begin = threading.Event()
        self.verdicts: list[Verdict] = []
        self.site = Site(name, options, tuned_db if self.check.tuned else None)
        if not self.check.alone:
            self.site.environment["TUNERD_LOG"] = "1"
        self._file: Path = options.out / "checks.jsonl"
        self._began = time.monotonic()

    def run(self) -> None:
        try:
            self._report(self.check.run(self.site, self._take_gpu))
        except Exception as error:  # Whatever it is, the other checks go on.
            self._report((False, f"{type(error).__name__}: {error}", "finishes"))
        self.is_idle.set()

    def conclude(self, began: float) -> None:
        self.join(max(0, began + self.timeout_s - time.monotonic()))
        self._report((False, "timed out", f"finishes within {self.timeout_s:g} s"))
        self.site.close()

    def _take_gpu(self) -> None:
        if self.check.alone:
            self.site.await_imports()
        self.is_idle.set()
        self.may_begin.wait()
        self._began = time.monotonic()

    def _report(self, found: Finding | Findings) -> None:
        parts = found if isinstance(found, dict) else {"": found}
        with self._report_lock, self._file.open("a") as file:
            if self.verdicts:
                return
            self.verdicts = [Verdict(f"{self.name} {k}".strip(), *v) for k, v in parts.items()]
            seconds = round(time.monotonic() - self._began, 1)
            for verdict in self.verdicts:
                print(f"{verdict} [{seconds} s]", flush=True)
                print(json.dumps(dataclasses.asdict(verdict) | {"seconds": seconds}), file=file)


def _tune(
    rows: list[problem_lists.Row], options: argparse.Namespace, stack: contextlib.ExitStack
) -> Path:
    """A copy of --db, with quick sweeps of the rows that it lacks. Without them checks fail."""
    site = stack.enter_context(contextlib.closing(Site("tune", options, options.db)))
    try:
        site.tunerctl("tune", problem_lists.write(rows, site.folder / "rows.csv"))
    except JobError as error:
        print(error, file=sys.stderr)
    site.stop_daemon()
    return site.folder / "cache.db"


def _run_together(attempts: list[Attempt]) -> None:
    began = time.monotonic()
    for attempt in attempts:
        attempt.may_begin.set()
    for attempt in attempts:
        attempt.conclude(began)


def _run_in_turn(attempts: list[Attempt]) -> None:
    for attempt in attempts:
        attempt.is_idle.wait(attempt.timeout_s)
    for attempt in attempts:
        _run_together([attempt])


def _run(names: list[str], options: argparse.Namespace) -> bool:
    with harness.cleanup() as stack:
        rows = [row for name in names for row in CHECKS[name].tuned]
        db = _tune(rows, options, stack) if rows else None
        attempts = [Attempt(name, options, db) for name in names]
        for attempt in attempts:
            stack.callback(attempt.site.close)
            attempt.start()
        _run_together([attempt for attempt in attempts if not attempt.check.alone])
        _run_in_turn([attempt for attempt in attempts if attempt.check.alone])
    return all(verdict.passed for attempt in attempts for verdict in attempt.verdicts)


def main() -> int:
    listing = "".join(f"\n{name}: {' '.join(group)}" for name, group in GROUPS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"The groups, and their checks:{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="groups or checks; all by default")
    parser.add_argument("--timeout", type=float, help="seconds, in place of each check's own limit")
    options = harness.parse_options(parser)
    if unknown := set(options.names) - {*GROUPS, *CHECKS}:
        parser.error(f"there is no check {', '.join(sorted(unknown))}")
    wanted = set(options.names or GROUPS)
    passed = [
        _run([name for name in checks if {name, group} & wanted], options)
        for group, checks in GROUPS.items()
    ]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
