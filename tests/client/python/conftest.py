"""A private machine for each test, with the build folder's programs on PATH."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture
def build() -> Path:
    return Path(os.environ.get("TUNERD_BUILD_DIR", ROOT / "build")).resolve()


@pytest.fixture
def preload(build: Path) -> Path:
    library = build / "lib/libtunerd_preload.so"
    if not library.exists():
        pytest.skip("the preload library needs CUDA and cuDNN to build")
    return library


@pytest.fixture
def driver(build: Path, preload: Path, home: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """A folder with the fake libcuda.so.1, which child processes search."""
    folder = home / "driver"
    folder.mkdir()
    (folder / "libcuda.so.1").symlink_to(build / "tests/client/fake/libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    return folder


@pytest.fixture(autouse=True)
def home(build: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    for name in [name for name in os.environ if name.startswith("TUNERD_")]:
        monkeypatch.delenv(name)
    # pytest's own folders are too long for sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name in ("XDG_RUNTIME_DIR", "XDG_CACHE_HOME", "TUNERD_SYSTEM_ROOT"):
            monkeypatch.setenv(name, folder)
        monkeypatch.setenv("PATH", str(build / "bin"), prepend=":")
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "client/python"))
        yield Path(folder)


@pytest.fixture
def socket(build: Path, home: Path) -> Iterator[Path]:
    """That of a real daemon with the scripted worker."""
    (home / "libcudnn.so.9").write_text("91900")
    path = home / "daemon.sock"
    command = ["tunerd", "--system", "--device=GPU-scripted", f"--cudnn-dir={home}"]
    command += [f"--worker={build}/tests/bin/scripted_worker", f"--socket={path}"]
    environment = {**os.environ, "TUNERD_TEST_SCRIPT": str(home), "TUNERD_DB": f"{home}/db"}
    with subprocess.Popen(command, env=environment) as daemon:
        try:
            deadline = time.monotonic() + 60
            while subprocess.run(["tunerctl", "--socket", path, "status"]).returncode != 0:
                assert daemon.poll() is None and time.monotonic() < deadline
            yield path
        finally:
            daemon.terminate()
