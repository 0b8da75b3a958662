"""A job's side of the harness; harness.Job is the other.

A job does all that it can on the CPU, pauses until it is given the GPU, and ends
with its result. Each message is one line of JSON on standard output.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

Result = dict[str, Any]

DEVICE = os.environ["BENCH_DEVICE"]
SMALL = DEVICE == "cpu"

# What libraries print goes with the errors.
_messages = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)


def send(message: Result) -> None:
    _messages.write(json.dumps(message) + "\n")
    _messages.flush()


def pause() -> None:
    send({})
    if not sys.stdin.readline():
        sys.exit("the harness has gone")


def mark() -> None:
    """Divides the job's standard error, so that a check can read what follows."""
    os.write(2, b"-- mark\n")


def synchronize() -> None:
    if DEVICE == "cuda":
        sys.modules["torch"].cuda.synchronize()


def seconds_of(work: Callable[[], object]) -> float:
    synchronize()
    start = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - start


def serve(jobs: Mapping[str, Callable[..., Result]]) -> None:
    """Runs the job that the command line names, with its arguments in JSON."""
    send(jobs[sys.argv[1]](**json.loads(sys.argv[2])))


def leave_at_once() -> NoReturn:
    """Spares the GPU the second that Python takes to shut down."""
    os._exit(0)
