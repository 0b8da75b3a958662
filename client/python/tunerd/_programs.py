"""tunerd's programs, which the wheel keeps inside this package."""

import os
import shutil
import signal
import sys


class Error(RuntimeError):
    """tunerd could not do what was asked. The message says why."""


def find(name: str) -> str:
    """The package's own copy or, in a source tree, the one on PATH."""
    own = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", name)
    path = own if os.path.exists(own) else shutil.which(name)
    if path is None:
        raise Error(f"{name} is neither in the tunerd package nor on PATH; install the wheel")
    return path


def environment() -> dict[str, str]:
    """Has tunerctl take this Python's cuDNN, even if its environment is not activated."""
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    return {**os.environ, "PATH": os.pathsep.join(folders)}


def _become(name: str) -> None:
    # Python ignores these, and the program and its job would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(find(name), [name, *sys.argv[1:]])


def tunerctl() -> None:
    _become("tunerctl")


def tunerd() -> None:
    _become("tunerd")
