"""The commands that the README and the manual show, run as they stand."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


def shell_blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def shell(command, folder):
    done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


@pytest.fixture
def checkout(build, home, monkeypatch):
    """A folder that passes for the checkout, so that commands leave no file in the real one."""
    monkeypatch.setenv("TUNERD_BUILD_DIR", str(build))
    folder = home / "checkout"
    folder.mkdir()
    for name, target in (("dev", ROOT / "dev"), ("examples", ROOT / "examples"), ("build", build)):
        (folder / name).symlink_to(target)
    return folder


@pytest.fixture
def scripted_gpu(build, home, monkeypatch):
    """A driver and a cuDNN for the scripted worker. Ends the daemons that start on them."""
    mocks = build / "tests/host/mock"
    cudnn = home / "cudnn"
    cudnn.mkdir()
    shutil.copy(mocks / "cudnn_graph/libcudnn_graph.so.9", cudnn)
    (cudnn / "versions").write_text("91900 13000")
    (cudnn / "libcudnn.so.9").write_text("91900")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{mocks}/nvidia-ml:{cudnn}")
    monkeypatch.setenv("MOCK_NVML_GPUS", "GPU-scripted")
    monkeypatch.setenv("TUNERD_TEST_SCRIPT", str(home))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield
    status = subprocess.run(
        [build / "bin/tunerctl", "status", "--user", "--format=json"], capture_output=True
    )
    for row in status.stdout.splitlines():
        daemon = os.pidfd_open(json.loads(row)["pid"])
        signal.pidfd_send_signal(daemon, signal.SIGTERM)
        assert select.select([daemon], [], [], 60)[0]
        os.close(daemon)


def test_the_demo_hits_all_that_it_tuned_and_ends_one_screen_with_the_gain(checkout):
    demo, test = shell_blocks("README.md")[0].splitlines()
    assert test == "./dev test"  # What is running now.
    output = shell(f"exec 2>&1; {demo}", checkout)
    lines = output.partition("==> The programs are in")[2].splitlines()[1:]
    assert len(lines) <= 24
    tuned, _, restarted = output.partition("==> Restarting")
    assert tuned.count("\n69 swept, 0 hits in ") == 2
    assert restarted.count("\n69 hits, 0 misses\n") == 2
    assert re.fullmatch(r"  In all: .* a gain of \d+\.\d\dx", lines[-1])


@pytest.mark.skipif(not shutil.which("dpkg"), reason="packages are made on Debian or Ubuntu")
@pytest.mark.usefixtures("preload", "scripted_gpu")
def test_the_readme_leads_from_the_source_to_a_frozen_run(build, checkout, home, monkeypatch):
    venv = home / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.setenv("TUNERD_PORTABLE", "0")  # ./dev package --check tries the second build.
    monkeypatch.setenv("PATH", str(venv / "bin"), prepend=":")
    (checkout / "train.py").write_text("print('preload' in open('/proc/self/maps').read())")

    for command in "".join(shell_blocks("README.md")[1:]).splitlines():
        output = shell(command, checkout)
        if command.startswith("pip install"):
            (worker,) = venv.rglob("tunerd-worker")
            worker.unlink()
            worker.symlink_to(build / "tests/bin/scripted_worker")
        elif "train.py" in command:
            assert output == "True\n"
    assert "<svg" in (checkout / "report.html").read_text()
    assert (checkout / "kernels.jsonl").read_text().count('"EFFORT_DEEP"') >= 69


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl")
def test_the_grpcurl_call_gets_a_deterministic_kernel(socket, home, monkeypatch):
    monkeypatch.setenv("TUNERD_SOCKET", str(socket))
    (call,) = shell_blocks("docs/grpc.md")
    (decision,) = json.loads(shell(call, home))["decisions"]
    assert decision["outcome"] == "OUTCOME_SWEPT"
    assert "engine" in decision["pick"]["choice"]
    assert "nondeterministic" not in decision["pick"].get("notes", {})


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], path
