"""A job for `tunerctl run`. Like a framework, it has libraries that tunerd also uses."""

import ctypes
import os
import re
from pathlib import Path


def loaded() -> set[Path]:
    return set(map(Path, re.findall(r"(?m) (/.*\.so.*)$", Path("/proc/self/maps").read_text())))


def path_of(name: str) -> Path:
    """That of the library which the loader takes for `name`."""
    library = ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
    # glibc's handle is a link map, whose second word is the path.
    path = ctypes.cast(library._handle, ctypes.POINTER(ctypes.c_char_p))[1]
    return Path(os.fsdecode(path)).resolve()


(shim,) = (file for file in loaded() if file.name == "libtunerd_preload.so")
ours = shim.parent
path_of("libstdc++.so.6")
path_of("libcrypto.so.3")
ctypes.CDLL(str(ours / "libtunerd_client.so.0"))

bundled = [file.name for file in loaded() if file.is_relative_to(ours)]
assert any(name.startswith("libcrypto") for name in bundled), "the job's library displaced ours"
for name in ("libssl.so.3", "libsqlite3.so.0", "libstdc++.so.6"):
    assert not path_of(name).is_relative_to(ours), f"our {name} displaced the job's"

# Two copies of libstdc++ must have no symbol in common, or each runs on parts of the other.
for copy in ours.glob("tunerd/libstdc++*"):
    assert not hasattr(ctypes.CDLL(str(copy)), "__cxa_throw")
