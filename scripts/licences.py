"""Collects the licence notices of the packages that files came from."""

import json
import shutil
import subprocess
import sys
from pathlib import Path


def conda_prefix(file: Path) -> Path | None:
    return next((folder for folder in file.parents if (folder / "conda-meta").is_dir()), None)


def conda_notices(prefix: Path, files: list[Path]) -> dict[str, bytes]:
    notices = {}
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if {prefix / name for name in package["files"]}.isdisjoint(files):
            continue
        # Licences are not installed. They stay in the cache of packages.
        info = Path(package["extracted_package_dir"], "info")
        if not info.is_dir():
            sys.exit(f"dev: the licence in {info} is gone; remove {prefix} and build again")
        title = "{name} {version} from conda-forge, under {license}\n".format(**package)
        texts = [file.read_bytes() for file in sorted(info.glob("licenses/**/*")) if file.is_file()]
        notices[package["name"]] = b"\n".join([title.encode(), *texts])
    return notices


def debian_notices(files: list[Path]) -> dict[str, bytes]:
    if not files or shutil.which("dpkg-query") is None:
        return {}
    # dpkg may know a file of /usr/lib as one of /lib.
    patterns = ["*" + str(file).removeprefix("/usr") for file in files]
    found = subprocess.run(["dpkg-query", "--search", *patterns], capture_output=True, text=True)
    packages = (line.partition(":")[0] for line in found.stdout.splitlines())
    notices = (Path("/usr/share/doc", package, "copyright") for package in packages)
    return {notice.parent.name: notice.read_bytes() for notice in notices if notice.exists()}


def write_notices(files: list[Path], folder: Path) -> None:
    """Writes one file for each conda or Debian package that has one of `files`."""
    notices = debian_notices([file for file in files if not conda_prefix(file)])
    for prefix in set(filter(None, map(conda_prefix, files))):
        notices |= conda_notices(prefix, files)
    folder.mkdir(exist_ok=True)
    for package, text in notices.items():
        (folder / package).write_bytes(text)
