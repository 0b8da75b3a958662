"""Checks what tunerd promises a PyTorch job, and prints PASS or FAIL for each promise.

Checks of results share the GPU. Then those that time it or fill it take turns.
OUT/checks.jsonl gains a line as each ends, and OUT/logs has what the jobs printed.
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
from harness import JobError, Site, Verdict
from promises import CHECKS


class Attempt(threading.Thread):
    """One check, which waits for `may_begin` before it touches the GPU."""

    _report_lock = threading.Lock()

    def __init__(self, name: str, options: argparse.Namespace, tuned_db: Path | None) -> None:
        super().__init__(name=name, daemon=True)
        self.check = CHECKS[name]
        self.may_begin = threading.Event()
        self.verdict: Verdict | None = None
        self.site = Site(name, options, tuned_db if self.check.tuned else None)
        if not self.check.alone:
            self.site.environment["TUNERD_LOG"] = "1"
        self._file: Path = options.out / "checks.jsonl"
        self._began = time.monotonic()

    def run(self) -> None:
        try:
            self._report(*self.check.run(self.site, self._take_gpu))
        except Exception as error:  # Whatever it is, the other checks go on.
            self._report(False, f"{type(error).__name__}: {error}", "finishes")

    def conclude(self, deadline: float) -> None:
        self.join(max(0, deadline - time.monotonic()))
        self._report(False, "timed out", "finishes within --timeout")
        self.site.close()

    def _take_gpu(self) -> None:
        self.may_begin.wait()
        self._began = time.monotonic()

    def _report(self, passed: bool, figure: str, bound: str) -> None:
        with self._report_lock:
            if self.verdict is not None:
                return
            self.verdict = Verdict(self.name, passed, figure, bound)
            seconds = round(time.monotonic() - self._began, 1)
            print(f"{self.verdict} [{seconds} s]", flush=True)
            with self._file.open("a") as file:
                print(
                    json.dumps(dataclasses.asdict(self.verdict) | {"seconds": seconds}), file=file
                )


def _tune_hifigan(options: argparse.Namespace, stack: contextlib.ExitStack) -> Path | None:
    """A cache tuned quickly, for want of --db. Without one its checks fail."""
    site = stack.enter_context(contextlib.closing(Site("tune", options)))
    try:
        site.tunerctl("tune", str(harness.HERE.parent / "problems/hifigan.csv"))
    except JobError as error:
        print(error, file=sys.stderr)
        return None
    site.stop_daemon()
    return site.folder / "cache.db"


def _run_together(attempts: list[Attempt], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    for attempt in attempts:
        attempt.may_begin.set()
    for attempt in attempts:
        attempt.conclude(deadline)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"some of: {', '.join(CHECKS)}")
    parser.add_argument("--timeout", type=float, default=90, help="seconds for each check")
    options = harness.parse_options(parser)
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"there is no check {', '.join(sorted(unknown))}")
    names = list(dict.fromkeys(options.names or CHECKS))

    with harness.cleanup() as stack:
        db = options.db
        if db is None and any(CHECKS[name].tuned for name in names):
            db = _tune_hifigan(options, stack)
        attempts = [Attempt(name, options, db) for name in names]
        for attempt in attempts:
            stack.callback(attempt.site.close)
            attempt.start()
        _run_together([a for a in attempts if not a.check.alone], options.timeout)
        for attempt in attempts:
            if attempt.check.alone:
                _run_together([attempt], options.timeout)
    return int(not all(a.verdict and a.verdict.passed for a in attempts))


if __name__ == "__main__":
    sys.exit(main())
