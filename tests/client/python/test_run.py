"""`tunerctl run` among processes, signals and terminals."""

import contextlib
import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

RUN = ["tunerctl", "run", "--"]
# Names each signal that it gets. tunerctl passes them on in order, so once
# SIGALRM has come through, none is under way.
LISTENER = """
import os, signal
signals = {signal.SIGINT, signal.SIGUSR1, signal.SIGHUP, signal.SIGALRM}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print("ready", flush=True)
while (got := signal.sigtimedwait(signals, 60).si_signo) != signal.SIGALRM:
    print(signal.Signals(got).name, flush=True)
"""


@contextlib.contextmanager
def listener(*prefix, **options):
    command = [*prefix, *RUN, sys.executable, "-c", LISTENER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as job:
        try:
            assert job.stdout.readline() == "ready\n"
            yield job
        finally:
            job.kill()


def assert_heard_once(job, name):
    assert job.stdout.readline() == f"{name}\n"
    job.send_signal(signal.SIGALRM)
    assert (job.stdout.read(), job.wait()) == ("", 0)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["SIGHUP", "SIGINT", "SIGUSR1"])
def test_a_signal_arrives_once(send, name):
    with listener(start_new_session=True) as job:
        send(job.pid, signal.Signals[name])
        assert_heard_once(job, name)


def test_ctrl_c_arrives_once():
    keyboard, terminal = pty.openpty()
    with listener("setsid", "--ctty", stdin=terminal) as job:
        os.write(keyboard, b"\x03")
        assert_heard_once(job, "SIGINT")
    os.close(keyboard)
    os.close(terminal)


def test_killing_tunerctl_leaves_no_process_on_its_output():
    with listener() as job:
        job.kill()
        assert job.communicate(timeout=30)[0] == ""


@pytest.mark.parametrize(
    ("script", "status"), [("exit 0", 0), ("exit 42", 42), ("kill $$", -15), ("kill -9 $$", -9)]
)
def test_it_ends_as_the_job_does(script, status, home):
    assert subprocess.run([*RUN, "sh", "-c", script]).returncode == status
    assert list(home.glob("tunerd/job-*")) == []


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/dev/null", 126)])
def test_what_cannot_be_run_ends_as_in_a_shell(program, status):
    done = subprocess.run([*RUN, program], capture_output=True, text=True)
    assert done.returncode == status
    assert f"cannot run {program}" in done.stderr


@pytest.mark.parametrize("ignored", ["HUP CHLD", "PIPE", "INT QUIT TERM USR1 ALRM XFSZ TSTP"])
def test_the_job_inherits_descriptors_and_what_is_ignored(ignored):
    def seen(*prefix):
        shell = ["bash", "-c", f'trap "" {ignored}; exec "$@" 7<&0', "-", *prefix]
        job = ["grep", "-hE", "^(Sig(Ign|Blk)|input)", "/proc/self/status", "/dev/fd/7"]
        return subprocess.check_output([*shell, *job], input=b"input\n", timeout=60)

    assert seen(*RUN) == seen()


def test_the_library_loads_from_a_path_with_a_space_and_a_colon(build, preload, home):
    prefix = home / "a b:c"
    for file in (build / "bin/tunerctl", preload):
        (prefix / file.parent.name).mkdir(parents=True)
        shutil.copy(file, prefix / file.parent.name)
    maps = subprocess.check_output([prefix / "bin/tunerctl", "run", "--", "cat", "/proc/self/maps"])
    assert bytes(prefix / "lib" / preload.name) in maps
