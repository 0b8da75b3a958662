"""Fills a bundle. scripts/bundle is its command line.

    bin/         the programs
    lib/         the project's libraries, and nothing else: it gets into users' run paths
    lib/tunerd/  the libraries that these need, under private names
    licenses/    the notices of those

The loader takes any loaded library of the right name, wherever it came from. So a
bundled libssl.so.3 would displace a job's own, or be displaced by it.
"""

import argparse
import hashlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from licences import conda_prefix, write_notices

# Not copied: what every manylinux has, and what we share with cuDNN and the driver.
SYSTEM = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|pthread|resolv|util|anl|gcc_s|z))\.so")
NVIDIA = re.compile(r"lib(cuda|cudart|cudnn.*|cublas.*|nvrtc.*|nvJitLink|nvidia-.*)\.so")
LIBSTDCXX = "libstdc++.so.6"
# Operators new and delete. Memory crosses the client's interface, so a program
# that replaces them must replace ours too.
ALLOCATOR = re.compile(r"_Z(nw|na|dl|da)")
# Libraries that are compiled in, each by one of its headers.
HEADERS = ("include/CLI/CLI.hpp", "include/rapidjson/rapidjson.h")


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def needed_libraries(files: list[Path]) -> dict[str, Path]:
    """The libraries to bring along, by the name that the loader asks for."""
    needed = {}
    for name, path in re.findall(r"(?m)^\s+(\S+) => (.*?)(?: \(0x\w+\))?$", output("ldd", *files)):
        if SYSTEM.match(name) or NVIDIA.match(name):
            continue
        if path == "not found":
            sys.exit(f"dev: {name} is needed, but is not on this machine")
        # The system's libstdc++ is left to the other system. Conda's is newer than most.
        if name != LIBSTDCXX or conda_prefix(Path(path).resolve()):
            needed[name] = Path(path).resolve()
    return needed


def private_name(name: str, library: Path) -> str:
    """libssl-0123abcd.so.3 for libssl.so.3, as auditwheel names it."""
    digest = hashlib.sha256(library.read_bytes()).hexdigest()[:8]
    return name.replace(".so", f"-{digest}.so", 1)


def run_path(file: Path, bundled: str, local: list[Path]) -> str:
    """Keeps system folders, such as CUDA's, so that cuDNN is found where it was before."""
    old = map(Path, output("patchelf", "--print-rpath", file).rstrip("\n").split(":"))
    kept = (path for path in old if path.is_absolute() and not any(map(path.is_relative_to, local)))
    return ":".join([bundled, *map(str, kept)])


def rename_symbols(patchelf: Path, libraries: list[Path], files: list[Path]) -> None:
    """Gives all that `libraries` define a private name, in each of `files`.

    A job has a libstdc++ of its own. The loader binds a symbol to its first definition,
    so each copy would run on parts of the other.
    """
    table = output("nm", "--dynamic", "--defined-only", "--without-symbol-versions", *libraries)
    # Type A marks the names of versions.
    symbols = sorted(set(re.findall(r"(?m)^\w+ [^A] (\S+)$", table)))
    with tempfile.NamedTemporaryFile("w") as names:
        names.writelines(f"{name} {name}.tunerd\n" for name in symbols if not ALLOCATOR.match(name))
        names.flush()
        subprocess.run([patchelf, "--rename-dynamic-symbols", names.name, *files], check=True)


def rename_libstdcxx_versions(files: list[Path]) -> None:
    """Gives the versions of the bundled libstdc++ private names, in each of `files`.

    auditwheel takes GLIBCXX_3.4.30 for a demand on the system, whichever library it is of.
    The new names are as long as the old, so nothing in a file moves.
    """
    for file in files:
        content = file.read_bytes().replace(b"\0GLIBCXX_3.4", b"\0TUNERDX_3.4")
        file.write_bytes(content.replace(b"\0CXXABI_1.3", b"\0TUNERD_1.3"))


class Bundle:
    def __init__(self, folder: Path, private_names: dict[str, str], patchelf: str | Path) -> None:
        self._folder = folder
        self._patchelf = patchelf
        self._renames = [
            word for names in private_names.items() for word in ("--replace-needed", *names)
        ]
        self.files: list[Path] = []

    def add(self, file: Path, target: str, search: str) -> Path:
        """Copies `file`, stripped. `search` becomes a RUNPATH, which affects no other file."""
        copy = self._folder / target
        if copy not in self.files:
            subprocess.run(["install", "-D", "--mode=755", "--strip", file, copy], check=True)
            # One change at a time: older releases of patchelf mix up several.
            self.patch(copy, "--set-rpath", search)
            self.patch(copy, *self._renames)
            self.files.append(copy)
        return copy

    def patch(self, copy: Path, *options: str) -> None:
        subprocess.run([self._patchelf, *options, copy], check=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--local", type=Path, nargs="+", help="folders that do not go along")
    arguments = parser.parse_args()
    folder, files = arguments.folder, arguments.files

    needed = needed_libraries(files)
    files += [needed.pop(name) for name in list(needed) if name.startswith("libtunerd")]
    names = {name: private_name(name, path) for name, path in needed.items()}
    conda = conda_prefix(needed[LIBSTDCXX]) if LIBSTDCXX in needed else None
    if conda and not (conda / "bin/patchelf").exists():
        sys.exit(f"dev: bundling conda's libraries needs patchelf 0.19 or later in {conda}")
    bundle = Bundle(folder, names, conda / "bin/patchelf" if conda else "patchelf")

    for file in files:
        if not re.search(r"\.so(\.|$)", file.name):
            search = run_path(file, "$ORIGIN/../lib:$ORIGIN/../lib/tunerd", arguments.local)
            bundle.add(file, f"bin/{file.name}", search)
            continue
        # One copy, under the name that the loader asks for; other names link to it.
        soname = output("patchelf", "--print-soname", file).strip() or file.name
        bundle.add(file, f"lib/{soname}", run_path(file, "$ORIGIN:$ORIGIN/tunerd", arguments.local))
        if file.name != soname:
            (folder / "lib" / file.name).unlink(missing_ok=True)
            (folder / "lib" / file.name).symlink_to(soname)
    for name, path in needed.items():
        copy = bundle.add(path, f"lib/tunerd/{names[name]}", "$ORIGIN")
        bundle.patch(copy, "--set-soname", names[name])
    if conda:
        rename_symbols(conda / "bin/patchelf", list(needed.values()), bundle.files)
        rename_libstdcxx_versions(bundle.files)

    headers = [(conda or Path("/usr")) / header for header in HEADERS]
    write_notices([*needed.values(), *headers], folder / "licenses")


if __name__ == "__main__":
    main()
