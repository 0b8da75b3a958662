"""Jobs of a few small layers, each in some circumstance that tunerd must bear.

Those that return "error" compare their gradients with the CPU's in f64.
"""

import contextlib
import copy
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import gate
import torch
from gate import DEVICE, SMALL, Result
from torch import nn


def _error(value: torch.Tensor, reference: torch.Tensor) -> float:
    reference = reference.double().cpu()
    error = (value.double().cpu() - reference).norm() / reference.norm()
    return float(error.nan_to_num(torch.inf))


class Net:
    """Two convolutions. They are smooth, so that rounding stays small."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        model = nn.Sequential(nn.Conv2d(16, 32, 3), nn.Tanh(), nn.Conv2d(32, 16, 3))
        self.reference = copy.deepcopy(model).double()
        self.model = model.to(DEVICE)

    @staticmethod
    def batch(size: int = 8) -> torch.Tensor:
        return torch.randn(size, 16, 24, 24)

    def error_of_gradients(self, batch: torch.Tensor) -> float:
        self.reference.zero_grad()
        self.reference(batch.double().cpu()).square().mean().backward()
        pairs = zip(self.model.parameters(), self.reference.parameters(), strict=True)
        return max(_error(ours.grad, theirs.grad) for ours, theirs in pairs)

    def step(
        self, batch: torch.Tensor, call: Callable[[torch.Tensor], torch.Tensor] | None = None
    ) -> float:
        self.model.zero_grad()
        (call or self.model)(batch.to(DEVICE)).float().square().mean().backward()
        return self.error_of_gradients(batch)


def plain(benchmark: bool = False) -> Result:
    torch.backends.cudnn.benchmark = benchmark
    gate.pause()
    return {"error": Net().step(Net.batch())}


def autocast() -> Result:
    gate.pause()
    net = Net()
    return {"error": net.step(net.batch(), torch.autocast(DEVICE, torch.bfloat16)(net.model))}


def compiled() -> Result:
    gate.pause()
    net = Net()
    return {"error": net.step(net.batch(), torch.compile(net.model))}


def graph_capture() -> Result:
    """Captures a batch size that it has never run, and replays it on new data."""
    gate.pause()
    net = Net()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        net.step(net.batch())
    net.model.zero_grad()
    batch = net.batch(12).to(DEVICE)
    graph = torch.cuda.CUDAGraph()
    gate.mark()
    with torch.cuda.graph(graph, stream=stream):
        net.model(batch).square().mean().backward()
    batch.copy_(net.batch(12))
    graph.replay()
    return {"error": net.error_of_gradients(batch)}


def data_loader() -> Result:
    """Forks after a convolution, and asks about new sizes after each fork."""
    gate.pause()
    net = Net()
    errors = [net.step(net.batch())]
    for size in (4, 6):
        loader = torch.utils.data.DataLoader(
            net.batch(12), size, num_workers=2, multiprocessing_context="fork", timeout=30
        )
        errors += [net.step(batch) for batch in loader]
    return {"error": max(errors)}


def distributed() -> Result:
    """A rank of torchrun. The ranks share a GPU, which Gloo allows and NCCL does not."""
    torch.distributed.init_process_group("gloo")
    net = Net()
    error = torch.tensor(net.step(net.batch(), nn.parallel.DistributedDataParallel(net.model)))
    torch.distributed.all_reduce(error, torch.distributed.ReduceOp.MAX)
    torch.distributed.destroy_process_group()
    return {"error": float(error)}


def beside_grpc() -> Result:
    """Uses Python's gRPC and Protobuf before and after its convolutions."""
    from concurrent.futures import ThreadPoolExecutor

    import grpc
    from google.protobuf.duration_pb2 import Duration

    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server = grpc.server(ThreadPoolExecutor(1))
        echo = {"Echo": grpc.unary_unary_rpc_method_handler(lambda request, _: request)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Test", echo)])
        server.add_insecure_port(f"unix:{folder}/echo")
        server.start()
        call = grpc.insecure_channel(f"unix:{folder}/echo").unary_unary("/Test/Echo")
        sent = Duration(seconds=7)
        replies = [call(sent.SerializeToString(), timeout=30)]
        result = plain()
        replies.append(call(sent.SerializeToString(), timeout=30))
        server.stop(None).wait()
    if any(Duration.FromString(reply) != sent for reply in replies):
        raise RuntimeError("Python's gRPC changed a message")
    return result


def interrupted() -> Result:
    """Pauses in mid-training, and then goes on with the old size and new ones."""
    gate.pause()
    net = Net()
    errors = [net.step(net.batch())]
    gate.pause()
    gate.mark()
    errors += [net.step(net.batch(size)) for size in (8, 9, 10, 11)]
    return {"error": max(errors)}


def no_convolution() -> Result:
    gate.pause()
    model = nn.Sequential(nn.Linear(64, 64), nn.BatchNorm1d(64)).to(DEVICE)
    gate.seconds_of(lambda: model(torch.randn(32, 64, device=DEVICE)).sum().backward())
    files = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            files.append(os.readlink(descriptor))
    maps = Path("/proc/self/maps").read_text()
    return {
        "threads": len(os.listdir("/proc/self/task")),
        "sockets": sum(file.startswith("socket:") for file in files),
        "libraries": [n for n in ("libtunerd_preload", "libtunerd_client", "libgrpc") if n in maps],
    }


def first_convolutions() -> Result:
    """Times the first five convolutions that tunerd would be asked about.

    Fused ones, which it passes through, have loaded cuDNN's libraries by then.
    """
    gate.pause()
    weight = torch.randn(32, 16, 3, 3, device=DEVICE)
    batches = [Net.batch(size).to(DEVICE) for size in range(4, 9)]
    if not SMALL:
        for batch in batches:
            torch.cudnn_convolution_relu(batch, weight, None, (1, 1), (0, 0), (1, 1), 1)
    gate.mark()
    return {"seconds": gate.seconds_of(lambda: [torch.conv2d(b, weight) for b in batches])}


def growing_memory(file: str) -> Result:
    """Allocates before each layer, until 300 MB are free. The first job to do so
    leaves the sizes in `file`; later ones allocate those, whatever is free."""
    gate.pause()
    ballast = torch.load(file) if Path(file).exists() else None
    layers = 12

    def free_bytes() -> int:
        return 400_000_000 - sum(sizes) if SMALL else int(torch.cuda.mem_get_info()[0])

    sizes: list[int] = []
    held = []
    start = free_bytes()
    for index in range(layers):
        target = start * (300e6 / start) ** ((index + 1) / layers)
        sizes.append(ballast[index] if ballast else max(0, int(free_bytes() - target)))
        held.append(torch.empty(sizes[-1], dtype=torch.uint8, device=DEVICE))
        left = free_bytes()
        channels = 16 + 8 * index
        batch = torch.randn(8, channels, 24, 24, device=DEVICE, requires_grad=True)
        nn.Conv2d(channels, 32, 3).to(DEVICE)(batch).square().mean().backward()
        gate.synchronize()
    torch.save(sizes, file)
    return {"free_bytes": left}


def _zoo() -> list[tuple[nn.Module, torch.Tensor]]:
    torch.manual_seed(0)
    last = torch.channels_last
    return [
        (nn.Conv1d(32, 32, 7, padding=9, dilation=3), torch.randn(4, 32, 512)),
        (nn.ConvTranspose1d(64, 32, 8, 4, 2), torch.randn(4, 64, 128)),
        (nn.Conv2d(32, 64, 3, 2, 1, groups=4), torch.randn(4, 32, 28, 28)),
        (nn.Conv2d(96, 96, 7, 1, 3, groups=96), torch.randn(4, 96, 28, 28).to(memory_format=last)),
        (nn.Conv3d(8, 16, 3, padding=1), torch.randn(2, 8, 16, 16, 16)),
    ]


def zoo(file: str) -> Result:
    """Runs unlike layers in each type. The first job to do so leaves its outputs
    and gradients in `file`; later ones return their largest errors from those."""
    gate.pause()
    found: dict[str, list[torch.Tensor]] = {}
    types = {"f32": torch.float, "tf32": torch.float, "f16": torch.half, "bf16": torch.bfloat16}
    for name, dtype in types.items():
        torch.backends.cudnn.allow_tf32 = name == "tf32"
        for layer, batch in _zoo():
            x = batch.to(DEVICE, dtype).requires_grad_()
            y = layer.to(DEVICE, dtype)(x)
            y.backward(torch.randn(y.shape).to(y))
            found.setdefault(name, []).extend(
                t.detach().cpu() for t in (y, x.grad, layer.weight.grad)
            )
    if not Path(file).exists():
        torch.save(found, file)
        return {}
    return {
        name: max(map(_error, found[name], theirs)) for name, theirs in torch.load(file).items()
    }


JOBS: tuple[Callable[..., Result], ...] = (
    plain,
    autocast,
    compiled,
    graph_capture,
    data_loader,
    distributed,
    beside_grpc,
    interrupted,
    no_convolution,
    first_convolutions,
    growing_memory,
    zoo,
)

# It ends as any script does, since a hang at exit is among the faults looked for.
if __name__ == "__main__":
    gate.serve({job.__name__: job for job in JOBS})
