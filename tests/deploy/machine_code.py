"""machine_code.py FILE prints a line for each CUDA image: the GPUs that it has code for."""

import re
import struct
import sys
from pathlib import Path

# A fat binary's magic number, version and header size. The size of its entries follows.
IMAGE = struct.pack("<IHH", 0xBA55ED50, 1, 16)
ENTRY = struct.Struct("<H2xIQ12xI")
MACHINE_CODE = 2

data = Path(sys.argv[1]).read_bytes()
for image in re.finditer(re.escape(IMAGE), data):
    at = image.end() + 8
    end = at + int.from_bytes(data[image.end() : at], "little")
    names = []
    while at < end:
        kind, header_size, size, architecture = ENTRY.unpack_from(data, at)
        if kind == MACHINE_CODE:
            names.append(f"sm_{architecture}")
        at += header_size + size
    print(*names)
