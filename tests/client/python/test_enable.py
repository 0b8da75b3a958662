import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.usefixtures("driver")
SUMMARY = (
    "tunerd: the job asked about no convolution\n"
    "tunerd: likely reasons: it ran on the CPU, cuDNN is off or not version 9, or "
    "its convolutions are fused, or depthwise and channels first\n"
)


def python(code, *prefix):
    command = [*prefix, sys.executable, "-c", "import ctypes, os, sys, tunerd\n" + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_it_serves_this_process_and_its_children_until_exit(home, preload):
    done = python(
        f"assert tunerd.enable(on_miss='skip', max_wait=0, save_shapes='{home}/s.csv')\n"
        "ctypes.CDLL(None).cudnnBackendFinalize\n"
        "os.system('printenv LD_PRELOAD TUNERD_ON_MISS TUNERD_MAX_WAIT')"
    )
    assert (done.stdout, done.stderr) == (f"{preload}\nskip\n0\n", SUMMARY)
    assert (home / "s.csv").read_text().startswith("name,")
    assert list(home.glob("tunerd/job-*")) == []


def test_its_switches_reach_the_library():
    done = python(
        "tunerd.enable(no_rewrites=True, exact_sizes=True, max_workspace=4096)\n"
        "os.system('printenv TUNERD_NO_REWRITES TUNERD_EXACT_SIZES TUNERD_MAX_WORKSPACE')"
    )
    assert done.stdout == "1\n1\n4096\n"


def test_it_finds_its_library_among_other_preloads(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", "libm.so.6")
    done = python("print(tunerd.enable())")
    assert (done.stdout, done.stderr) == ("True\n", SUMMARY)


def convolve(build, *steps):
    torch = f"ctypes.CDLL('{build}/tests/client/fake/libfake_torch.so')"
    return "".join(f"{torch}.RunStep(b'{step}')\n" for step in steps)


def test_the_summary_counts_the_last_convolutions_that_were_not_asked_about(build, socket):
    steps = [f"batch={batch}" for batch in (1, 2, 3, 4)] + ["batch=4 pass=wgrad"]
    done = python(f"tunerd.enable(on_miss='skip', socket='{socket}')\n" + convolve(build, *steps))
    assert done.stderr.startswith("tunerd: 0 hits, 0 sweeps, 5 misses;")


@pytest.mark.parametrize("change", ["", "os.environ['TUNERD_DISABLE'] = '1'"])
def test_a_job_that_went_without_tunerd_keeps_the_shapes_file(build, home, change):
    shapes = home / "s.csv"
    shapes.write_text("earlier")
    done = python(
        f"tunerd.enable(socket='{home}/absent.sock', save_shapes='{shapes}')\n{change}\n"
        + convolve(build, "batch=1")
    )
    assert done.stderr.endswith("tunerd: tunerd was not used; the shapes are not saved\n")
    assert shapes.read_text() == "earlier"


def test_a_forked_child_does_not_end_the_job():
    done = python(
        "tunerd.enable()\n"
        "if os.fork() == 0: sys.exit()\n"
        "os.wait(); print(os.path.isdir(os.environ['TUNERD_JOB_DIR']))"
    )
    assert (done.stdout, done.stderr) == ("True\n", SUMMARY)


@pytest.mark.parametrize("prefix", [(), ("tunerctl", "run", "--")])
def test_enabling_again_changes_nothing(prefix):
    done = python("print(tunerd.enable(), tunerd.enable())", *prefix)
    assert (done.stdout, done.stderr) == ("True True\n", SUMMARY)


def test_too_late_is_a_warning(build):
    cudnn = build / "tests/client/fake/libcudnn.so.9"
    done = python(f"ctypes.CDLL('{cudnn}'); print(tunerd.enable(), os.getenv('LD_PRELOAD'))")
    assert done.stdout == "False None\n"
    assert "came too late" in done.stderr


def test_without_a_driver_it_says_so(driver):
    # The loader stops at this file, even on a machine that has a driver.
    (driver / "libcuda.so.1").unlink()
    (driver / "libcuda.so.1").touch()
    done = python("print(tunerd.enable(), os.getenv('LD_PRELOAD'))")
    assert done.stdout == "False None\n"
    assert "there is no NVIDIA driver" in done.stderr


def test_a_bad_argument_is_an_error():
    assert "ValueError" in python("tunerd.enable(on_miss='later')").stderr


def test_without_the_library_the_job_goes_on(build, home, monkeypatch):
    (home / "bin").mkdir()
    shutil.copy(build / "bin/tunerctl", home / "bin")
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=":")
    done = python("print(tunerd.enable())")
    assert (done.returncode, done.stdout) == (0, "False\n")
    assert "going on without tunerd" in done.stderr
