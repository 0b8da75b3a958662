"""python -m tunerd layers FILE"""

import argparse
import os
import re
import signal
import sys
import typing

from tunerd import __version__
from tunerd._layer import DataType, Layer, problem_list
from tunerd._readers import log
from tunerd._readers.tally import Unreadable

# As large as an ONNX file can be.
_MOST_BYTES = 2**31
_ABOUT_LAYERS = """Prints the convolutions in FILE as a problem list, for `tunerctl tune`. FILE is
an ONNX model, or a job's log with PyTorch's ConvolutionParams errors or XLA's alarms about slow
convolutions. The exit status is 1 if some were left out, and 2 if none could be read."""


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r"[1-9]\d{0,17}([x,][1-9]\d{0,17})*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not sizes such as 128x3x224x224")
    return [int(size) for size in re.split("[x,]", text)]


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tunerd")
    parser.add_argument("--version", action="version", version=f"tunerd {__version__}")
    layers = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "layers", description=_ABOUT_LAYERS, help="list the convolutions of an ONNX model or a log"
    )
    layers.add_argument("file", metavar="FILE", help="- is standard input")
    model = layers.add_argument_group("for an ONNX model, where the job differs from the file")
    model.add_argument(
        "--input",
        type=_sizes,
        action="append",
        metavar="SIZES",
        help="such as 128x3x224x224; once for each of the model's inputs, in order",
    )
    model.add_argument("--dtype", choices=typing.get_args(DataType), help="such as autocast's")
    model.add_argument("--layout", choices=("nchw", "nhwc"), help="nhwc is channels last")
    return parser.parse_args()


def _contents(path: str) -> bytes:
    data = bytearray()
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > _MOST_BYTES  # A pipe's is 0.
            while not too_large and (more := file.read(1 << 24)):
                data += more
                too_large = len(data) > _MOST_BYTES
    except OSError as error:
        raise Unreadable(error.strerror) from None
    if too_large:
        raise Unreadable("larger than 2 GiB; cut a log down, or keep a model's weights outside it")
    return bytes(data)


def _read(options: argparse.Namespace) -> tuple[list[Layer], list[str]]:
    data = _contents(options.file)
    # A model begins with the tag of its first field.
    if not data.startswith(b"\x08") and not options.file.lower().endswith(".onnx"):
        if options.input or options.dtype or options.layout:
            raise Unreadable("not an ONNX model, so --input, --dtype and --layout do not apply")
        layers, faults = log.read(data)
        nothing = (
            "neither an ONNX model nor a log with PyTorch's ConvolutionParams or XLA's "
            '"Trying algorithm"; for a PyTorch model, call tunerd.layers(module, *inputs)'
        )
    else:
        try:
            from tunerd._readers import onnx_model
        except ImportError as error:
            raise Unreadable(f"{error}; an ONNX model needs `pip install onnx`") from None
        job = onnx_model.Options(options.input or (), options.dtype, options.layout or "nchw")
        layers, faults = onnx_model.read(data, job)
        nothing = "the model has no convolution"
    return layers, faults if layers or faults else [nothing]


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    options = _parse()
    try:
        layers, faults = _read(options)
    except Unreadable as error:
        layers, faults = [], [str(error)]
    for fault in faults:
        print(f"tunerd layers: {options.file}: {fault}", file=sys.stderr)
    if not layers:
        return 2
    sys.stdout.buffer.write(problem_list(layers).encode())
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
