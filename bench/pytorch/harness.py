"""Runs jobs in fresh processes, beside daemons and caches of their own."""

import argparse
import contextlib
import json
import os
import re
import select
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import problem_lists

HERE = Path(__file__).resolve().parent
RUN = ("tunerctl", "run", "--")
TIMEOUT_S = 300.0  # Of one wait. Checks have shorter limits of their own.


class JobError(Exception):
    """A process failed, or did not answer in time."""


@dataclass(frozen=True)
class Verdict:
    name: str
    passed: bool
    figure: str
    bound: str

    def __str__(self) -> str:
        return f"{'PASS' if self.passed else 'FAIL'} {self.name}: {self.figure} ({self.bound})"


@dataclass(frozen=True)
class Outcome:
    """What a job returned, and its standard error."""

    result: dict[str, Any]
    log: str

    def counts(self) -> dict[str, int]:
        """The summary of `tunerctl run`; zeros if there is none."""
        line = re.search(r"^tunerd: \d+ hits?, .*", self.log, re.M)
        words = {"hits": "hit", "nearest": "from nearest", "sweeps": "sweep", "misses": "miss"}
        found = {k: line and re.search(rf"(\d+) {word}", line[0]) for k, word in words.items()}
        return {key: int(number[1]) if number else 0 for key, number in found.items()}

    def served(self, source: str) -> int:
        """How many decisions in TUNERD_LOG came from "cache", "swept" or "heuristic"."""
        return len(re.findall(rf"^tunerd: .*?: {source}\b", self.log, re.M))

    def warnings(self) -> int:
        return self.log.count("going on with cuDNN's heuristic")

    def after_mark(self) -> "Outcome":
        return Outcome(self.result, self.log.partition("-- mark\n")[2])


class Job:
    """A process that starts at once and, by gate.py, waits for its turn on the GPU."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self._log = log
        with log.open("wb") as errors:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=environment,
                start_new_session=True,
            )
        self._paused = False
        self._importing = True

    def await_imports(self) -> None:
        """Waits until the job first pauses or ends. A failure is left for its turn to report."""
        if self._importing:
            self._has_message()

    def await_pause(self) -> None:
        if not self._paused:
            self._receive()
            self._paused = True

    def resume(self) -> None:
        self.await_pause()
        self._paused = False
        assert self._process.stdin is not None
        self._process.stdin.write(b"\n")

    def finish(self) -> Outcome:
        """Waits for the result and for the process, and so its CUDA context, to end."""
        result = self._receive()
        try:
            status = self._process.wait(TIMEOUT_S)
        except subprocess.TimeoutExpired:
            raise self._failure("hung at exit") from None
        if status != 0:
            raise self._failure(f"ended with status {status}")
        return Outcome(result, self._log.read_text(errors="replace"))

    def run(self) -> Outcome:
        self.resume()
        return self.finish()

    def kill(self) -> None:
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def _has_message(self) -> bool:
        assert self._process.stdout is not None
        readable, _, _ = select.select([self._process.stdout], [], [], TIMEOUT_S)
        self._importing = False
        return bool(readable)

    def _receive(self) -> dict[str, Any]:
        stdout = self._process.stdout
        assert stdout is not None
        if not self._has_message():
            raise self._failure(f"was silent for {TIMEOUT_S:.0f} s")
        if not (line := stdout.readline()):
            raise self._failure("ended early")
        message: dict[str, Any] = json.loads(line)
        return message

    def _failure(self, what: str) -> JobError:
        self.kill()
        last_words = "\n".join(self._log.read_text(errors="replace").splitlines()[-8:])
        return JobError(f"{self._log.name} {what}:\n{last_words}")


class Site:
    """Folders in which tunerd finds no other daemon or cache, and the jobs that use them."""

    def __init__(self, name: str, options: argparse.Namespace, db: Path | None = None) -> None:
        # Not in TMPDIR, which may be too long for a socket or on a network disk.
        self.folder = Path(tempfile.mkdtemp(prefix="tunerd-bench.", dir="/tmp"))
        self._name = name
        self._options = options
        self._neighbours: list[Site] = []
        self._logs: Path = options.out / "logs"
        self._logs.mkdir(parents=True, exist_ok=True)
        self._has_gpu = options.device == "cuda"
        self._jobs: list[Job] = []
        self._closed = False
        python_path = [str(HERE.parents[1] / "client/python"), os.environ.get("PYTHONPATH", "")]
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("TUNERD_")} | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": ":".join(filter(None, python_path)),
            "BENCH_DEVICE": options.device,
            "OMP_NUM_THREADS": "1",
            "XDG_RUNTIME_DIR": str(self.folder),
            "XDG_CACHE_HOME": str(self.folder),
            "TUNERD_SYSTEM_ROOT": str(self.folder),
            "TUNERD_DB": str(self.folder / "cache.db"),
        }
        if db is not None:
            with (
                contextlib.closing(sqlite3.connect(db)) as source,
                contextlib.closing(sqlite3.connect(self.folder / "cache.db")) as copy,
            ):
                source.backup(copy)

    def start(
        self,
        job: str,
        prefix: Sequence[str] = RUN,
        environment: Mapping[str, str] | None = None,
        launcher: Sequence[str] = (),
        **arguments: object,
    ) -> Job:
        """Starts `prefix` python `launcher` with `job`, which is "SCRIPT.FUNCTION"."""
        if self._closed:
            raise JobError("out of time")
        script, function = job.split(".")
        command = [*prefix, sys.executable, *launcher, str(HERE / f"{script}.py"), function]
        log = self._logs / f"{self._name}-{len(self._jobs)}-{function}.log"
        variables = {**self.environment, **(environment or {})}
        self._jobs.append(Job([*command, json.dumps(arguments)], variables, log))
        return self._jobs[-1]

    def neighbour(self, name: str) -> "Site":
        """A site with an empty cache of its own, which imports and closes with this one."""
        self._neighbours.append(Site(f"{self._name}-{name}", self._options))
        return self._neighbours[-1]

    def await_imports(self) -> None:
        """A step of many short kernels is as slow as the host, so no import may run beside it."""
        for site in self._neighbours:
            site.await_imports()
        for job in self._jobs:
            job.await_imports()

    def tunerctl(self, *arguments: str) -> list[dict[str, Any]]:
        command = ["tunerctl", "--format", "json", *arguments]
        try:
            done = subprocess.run(
                command, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT_S
            )
        except subprocess.TimeoutExpired as error:
            raise JobError(str(error)) from None
        if done.returncode not in (0, 3):  # 3 is a miss.
            raise JobError(f"{' '.join(command)} failed:\n{done.stderr[-1000:]}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def save_table(self, rows: Iterable[problem_lists.Row]) -> None:
        """Keeps a check's figures for each case, beside the folder of logs."""
        problem_lists.write(list(rows), self._logs.parent / f"{self._name}.csv")

    def start_daemon(self) -> None:
        if self._has_gpu and not self._has_socket():
            self.tunerctl("query", "--dtype=f32", "--input=1x1x8", "--out-channels=1", "--kernel=1")

    def stop_daemon(self, how: signal.Signals = signal.SIGTERM) -> int:
        """Returns how many there were, once they and their workers have left the GPU."""
        daemons = self.tunerctl("status", "--user") if self._has_socket() else []
        for daemon in daemons:
            os.kill(daemon["pid"], how)
        deadline = time.monotonic() + 15
        while any(_is_running(d[key]) for d in daemons for key in ("pid", "worker_pid")):
            if time.monotonic() > deadline:
                raise JobError(f"the daemon of {self._name} does not stop")
            time.sleep(0.01)
        return len(daemons)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        for site in self._neighbours:
            site.close()
        for job in self._jobs:
            job.kill()
        try:
            self.stop_daemon()
        except JobError as error:
            print(error, file=sys.stderr)
        for log in self.folder.rglob("*.sock.log"):
            shutil.copy(log, self._logs / f"{self._name}-daemon.log")
        shutil.rmtree(self.folder, ignore_errors=True)

    def _has_socket(self) -> bool:
        return any(self.folder.rglob("*.sock"))


def _is_running(pid: int | None) -> bool:
    """A zombie counts only while some of its threads still hold its files."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return state != "Z" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False


def _existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text)


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the options that a Site needs, and reads the command line."""
    parser.add_argument("--out", type=Path, required=True, help="a folder for results and logs")
    parser.add_argument("--db", type=_existing_file, help="a cache tuned ahead; copies are used")
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu only tries the harness out"
    )
    options = parser.parse_args()
    if shutil.which("tunerctl") is None:
        parser.error("tunerctl is not on PATH")
    options.out.mkdir(parents=True, exist_ok=True)
    return options


@contextlib.contextmanager
def cleanup() -> Iterator[contextlib.ExitStack]:
    """An ExitStack that also unwinds when `timeout` or a scheduler ends the script."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as stack:
        try:
            yield stack
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
