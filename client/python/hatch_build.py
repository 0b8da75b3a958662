"""Builds the programs and libraries, and bundles them into the wheel."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PROGRAMS = ("tunerd", "tunerctl", "tunerd-worker", "tunerd-replay-worker")
LIBRARIES = ("tunerd_preload", "tunerd_client")
OLDEST_GLIBC = 28
# For each version 3.4.N of the system's libstdc++, the first manylinux that promises it.
GLIBC_WITH_GLIBCXX = {25: 31, 26: 31, 27: 31, 28: 31, 29: 34, 30: 35, 31: 39, 32: 39, 33: 39}


def glibc_floor(files: list[Path]) -> int:
    """N of the oldest glibc 2.N on whose systems all of `files` load."""
    headers = subprocess.check_output(["objdump", "--private-headers", *files], text=True)
    needs = [OLDEST_GLIBC, *map(int, re.findall(r"\bGLIBC_2\.(\d+)", headers))]
    if "GLIBC_ABI_DT_RELR" in headers:
        needs.append(36)
    # A bundled libstdc++ has another name.
    if "required from libstdc++.so" in headers:
        glibcxx = max(map(int, re.findall(r"\bGLIBCXX_3\.4\.(\d+)", headers)))
        if glibcxx >= min(GLIBC_WITH_GLIBCXX):
            this_system = int(platform.libc_ver()[1].split(".")[1])
            needs.append(GLIBC_WITH_GLIBCXX.get(glibcxx, this_system))
    return max(needs)


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise RuntimeError("to edit, put client/python on PYTHONPATH and build/bin on PATH")
        root = Path(self.root)
        build = Path(os.environ.get("TUNERD_BUILD_DIR") or root / "build").resolve()
        self._build(root, build)
        self._bundle = tempfile.TemporaryDirectory()
        names = [*PROGRAMS, *(f"lib{library}.so" for library in LIBRARIES)]
        bundle = Path(self._bundle.name)
        subprocess.run([root / "scripts/bundle", bundle, *names], check=True)
        # A wheel holds no links, and nothing loads a library by one.
        files = [file for file in bundle.rglob("*") if file.is_file() and not file.is_symlink()]
        for file in files:
            build_data["force_include"][str(file)] = f"tunerd/{file.relative_to(bundle)}"
        binaries = [file for file in files if file.parent.name != "licenses"]
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_{glibc_floor(binaries)}_{platform.machine()}"

    @staticmethod
    def _build(root: Path, build: Path) -> None:
        """Unlike ./dev build, installs no system package: pip would hide the prompt."""
        advice = "building tunerd needs CUDA, cuDNN and the packages in scripts/packages.sh"
        for tool in ("cmake", "ninja", "objdump", "patchelf"):
            if shutil.which(tool) is None:
                raise RuntimeError(f"{tool} is missing: {advice}")
        jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
        try:
            if not (build / "build.ninja").exists():
                configure = ["-S", str(root), "-B", str(build), "-GNinja", "-DTUNERD_TESTS=OFF"]
                subprocess.run(["cmake", *configure], check=True)
            subprocess.run(["ninja", "-C", build, "-j", jobs, *PROGRAMS, *LIBRARIES], check=True)
        except subprocess.CalledProcessError as error:
            raise RuntimeError(f"{error} Note that {advice}") from None
