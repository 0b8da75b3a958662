"""What `tunerctl run` does, for a process that is already running.

tunerctl itself does the work: its job is a stand-in that hands over its
environment and then waits for this process to end, however it ends.
"""

import atexit
import contextlib
import ctypes
import os
import shlex
import subprocess
import warnings
from typing import Literal

from tunerd import _programs

_LIBRARY = "libtunerd_preload.so"
_STAND_IN = ("/bin/sh", "-c", r"env -0; printf '\0'; read -r line; exit 0")


def enable(
    *,
    on_miss: Literal["wait", "background", "skip"] | None = None,
    max_wait: float | None = None,
    frozen: str | os.PathLike[str] | None = None,
    save_shapes: str | os.PathLike[str] | None = None,
    socket: str | os.PathLike[str] | None = None,
    no_rewrites: bool = False,
    exact_sizes: bool = False,
    max_workspace: int | str | None = None,
    strict: bool = False,
) -> bool:
    """Has tunerd answer for this process and its children, and prints a summary at exit.

    Call it before importing torch. The arguments are the flags of `tunerctl run`,
    and a bad one raises ValueError. Returns whether tunerd is on; if it cannot
    be, that is a warning, and the job goes on as it would without tunerd.
    """
    flags = {
        "on-miss": on_miss,
        "max-wait": max_wait,
        "frozen": frozen,
        "save-shapes": save_shapes,
        "socket": socket,
        "max-workspace": max_workspace,
    }
    arguments = [
        f"--{name}={os.fspath(value) if isinstance(value, os.PathLike) else value}"
        for name, value in flags.items()
        if value is not None
    ]
    switches = {"no-rewrites": no_rewrites, "exact-sizes": exact_sizes, "strict": strict}
    arguments += [f"--{name}" for name, on in switches.items() if on]
    with open("/proc/self/maps", errors="replace") as file:
        loaded = file.read()
    if f"/{_LIBRARY}" in loaded:
        if arguments:
            _warn("tunerd is already on, and keeps its settings")
        return True
    if "/libcudnn.so" in loaded:
        _warn(
            "tunerd.enable() came too late: cuDNN is already loaded. Call it before "
            "`import torch`; in a notebook, restart the kernel first"
        )
        return False
    try:
        _start(arguments)
    except (OSError, _programs.Error) as error:
        _warn(f"{error}; going on without tunerd")
        return False
    return True


def _warn(text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=3)


def _start(arguments: list[str]) -> None:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise _programs.Error("there is no NVIDIA driver (libcuda.so.1 does not load)") from None
    # In a session of its own, Ctrl-C does not end it before this process.
    runner = subprocess.Popen(
        [_programs.find("tunerctl"), "run", *arguments, "--", *_STAND_IN],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    atexit.register(_finish, runner, os.getpid())
    variables = _variables_of(runner)
    if not variables and runner.wait() == 2:
        raise ValueError(f"tunerctl run does not accept {shlex.join(arguments)}")

    preloads = variables.get("LD_PRELOAD", "").split(":")
    library = next((path for path in preloads if path.endswith(_LIBRARY)), None)
    if library is None:
        raise _programs.Error(f"tunerctl could not provide {_LIBRARY}")
    ctypes.CDLL(library, ctypes.RTLD_GLOBAL)
    os.environ.update(variables)


def _variables_of(runner: subprocess.Popen[bytes]) -> dict[str, str]:
    assert runner.stdout is not None
    # tunerctl holds the pipe open, so the stand-in ends with an empty entry.
    output = b""
    while not output.endswith(b"\0\0") and (more := os.read(runner.stdout.fileno(), 1 << 16)):
        output += more
    entries = (entry.partition("=") for entry in os.fsdecode(output).split("\0"))
    return {k: v for k, _, v in entries if k.startswith("TUNERD_") or k == "LD_PRELOAD"}


def _finish(runner: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() != owner or runner.poll() is not None:
        return
    # A line, since forked children may keep the pipe from closing.
    with contextlib.suppress(subprocess.TimeoutExpired):
        runner.communicate(b"\n", timeout=10)
