import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.mark.usefixtures("driver")
def test_an_installed_wheel_needs_nothing_of_the_build_folder(build, home, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={home}"],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "TUNERD_BUILD_DIR": str(build)},
        check=True,
    )
    (wheel,) = home.glob("*.whl")
    assert re.fullmatch(r"tunerd-[\d.]+-py3-none-manylinux_2_\d+_\w+\.whl", wheel.name)
    with zipfile.ZipFile(wheel) as files:
        assert {"tunerd/py.typed", "tunerd/examples/resnet50.csv"} <= set(files.namelist())
        (metadata,) = (name for name in files.namelist() if name.endswith("/METADATA"))
        assert "tunerctl run -- python train.py" in files.read(metadata).decode()

    venv = home / "my venv"
    monkeypatch.delenv("PYTHONPATH")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--no-index", wheel], check=True)
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.defpath}")

    assert subprocess.run(["tunerd", "--version"]).returncode == 0
    job = "import ctypes, os; folder = os.path.dirname(os.environ['LD_PRELOAD']); "
    job += "ctypes.CDLL(folder + '/libtunerd_client.so.0'); print(open('/proc/self/maps').read())"
    for command in (
        ["tunerctl", "run", "--", "python", "-c", job],
        ["python", "-c", "import tunerd; tunerd.enable(); " + job],
    ):
        maps = subprocess.check_output(command, text=True)
        files = set(re.findall(r" (/.*lib(?:tunerd|grpc|protobuf|absl).*)", maps))
        assert len(files) > 2
        assert all(file.startswith(str(venv)) for file in files)
