"""`tunerd.layers`. These need PyTorch, which `./dev test --torch` installs."""

import dataclasses
import subprocess
import types
from pathlib import Path

import pytest
import tunerd
from tunerd._layer import problem_list

torch = pytest.importorskip("torch")
nn = torch.nn


def rows(*arguments, **keywords):
    return problem_list(tunerd.layers(*arguments, **keywords)).splitlines()[1:]


def passes(*arguments):
    return [(x.name, " ".join(x.passes), x.count) for x in tunerd.layers(*arguments)]


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.conv, self.function = nn.Conv1d(4, 4, 1), function

    def forward(self, x, **keywords):
        return self.function(self.conv, x, **keywords)


def test_only_the_passes_that_training_runs_are_counted():
    model = nn.Sequential(*(nn.Conv1d(4, 4, kernel, padding="same") for kernel in (1, 1, 3)))
    x = torch.empty(2, 4, 9)
    model[2].requires_grad_(False)
    assert passes(model, x) == [("0", "fwd wgrad", 2), ("0", "dgrad", 1), ("2", "fwd dgrad", 1)]
    assert passes(model, x.clone().requires_grad_())[0] == ("0", "fwd dgrad wgrad", 2)
    assert passes(Calls(lambda conv, x: conv(x).detach()), x) == [("conv", "fwd", 1)]
    with torch.no_grad():
        assert passes(model, x) == [("0", "fwd", 2), ("2", "fwd", 1)]


@dataclasses.dataclass(slots=True)
class Output:
    y: object


@pytest.mark.parametrize("wrap", [Output, lambda y: [types.SimpleNamespace(of={"y": Output(y)})]])
def test_an_output_inside_an_object_is_trained(wrap):
    model = Calls(lambda conv, x: wrap(conv(x)))
    assert passes(model, torch.empty(2, 4, 9)) == [("conv", "fwd wgrad", 1)]


def test_inference_mode_has_forward_passes():
    x = torch.empty(2, 4, 9)
    with torch.inference_mode():
        assert passes(nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4)), x) == [("0", "fwd", 1)]
    frozen = Calls(torch.inference_mode()(lambda conv, x: conv(x)))
    model = nn.Sequential(frozen, Calls(lambda conv, x: conv(x[:1].clone())))
    assert passes(model, x) == [("0.conv", "fwd", 1), ("1.conv", "fwd wgrad", 1)]


def test_a_checkpoint_runs_the_forward_pass_again():
    from torch.utils.checkpoint import checkpoint

    model = Calls(lambda conv, x: checkpoint(lambda: conv(x).tanh(), use_reentrant=False))
    assert passes(model, torch.empty(2, 4, 9)) == [("conv", "fwd", 2), ("conv", "wgrad", 1)]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("layer", "sizes", "cells"),
    [
        (nn.Conv1d(4, 6, 4, padding="same"), (2, 4, 20), "f32,nchw,2x4x21,6,4,1,1,1,1"),
        (nn.Conv1d(4, 6, 3, dilation=2, groups=2).half(), (4, 20), "f16,nchw,1x4x20,6,3,1,0,2,2"),
        (nn.LazyConv1d(6, 3), (2, 4, 20), "f32,nchw,2x4x20,6,3,1,0,1,1"),
        (
            nn.ConvTranspose2d(4, 6, 3, 2, 1, (1, 0), groups=2),
            (2, 4, 5, 5),
            "f32,nchw,2x4x5x5,6,3x3,2x2,1x1,1x1,2,true,1x0",
        ),
        (
            nn.Conv3d(4, 6, (1, 3, 3)).to(memory_format=torch.channels_last_3d),
            (2, 4, 5, 5, 5),
            "f32,nhwc,2x4x5x5x5,6,1x3x3,1x1x1,0x0x0,1x1x1,1",
        ),
    ],
)
def test_a_layer_is_described_as_cudnn_gets_it(layer, sizes, cells):
    assert rows(layer, torch.empty(sizes, dtype=layer.weight.dtype)) == [f",{cells},fwd wgrad,1"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_compiled_module_has_the_plain_one_s_layers_and_a_scripted_one_is_refused():
    layer, x = nn.Conv1d(4, 6, 3), torch.empty(2, 4, 9)
    assert rows(torch.compile(layer), x) == rows(layer, x) != []
    with pytest.raises(TypeError, match="TorchScript"):
        tunerd.layers(torch.jit.script(layer), x)


def test_an_input_s_layout_and_autocast_reach_every_layer():
    model = nn.Sequential(nn.Conv2d(4, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 6, 3))
    x = torch.empty(2, 4, 9, 9).to(memory_format=torch.channels_last)
    found = tunerd.layers(model, x, autocast=torch.bfloat16)
    assert [(layer.dtype, layer.layout) for layer in found] == [("bf16", "nhwc")] * 2


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_module_and_the_random_state_are_left_as_they_were():
    dropping = Calls(lambda conv, x: conv(x + torch.ones(9)) if torch.rand(()) < 2 else x)
    model = nn.Sequential(nn.utils.weight_norm(nn.Conv1d(4, 4, 1)), nn.BatchNorm1d(4), dropping)
    state = torch.get_rng_state()
    assert tunerd.layers(model, torch.empty(2**20, 4, 9, device="meta"))[0].count == 2
    assert torch.equal(state, torch.get_rng_state())
    assert (model[1].num_batches_tracked, model[0].weight.is_cpu) == (0, True)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_keywords_go_to_the_module_and_every_output_is_trained():
    model = Calls(lambda conv, x, other: {"a": conv(x), "b": [conv(other), None]})
    x = torch.empty(2, 4, 9)
    assert [layer.count for layer in tunerd.layers(model, x, other=x)] == [2]


def test_a_module_that_needs_values_is_told_another_way():
    model = Calls(lambda conv, x: conv(x) if x.sum() > 0 else x)
    with pytest.raises(tunerd.Error, match="--save-shapes"):
        tunerd.layers(model, torch.empty(2, 4, 9))


@pytest.mark.filterwarnings("ignore")
def test_resnet50_has_the_same_layers_as_a_module_as_onnx_and_in_the_example(home):
    torchvision = pytest.importorskip("torchvision")
    pytest.importorskip("onnxscript")
    from tunerd._readers import onnx_model

    model = torchvision.models.resnet50().eval()
    torch.onnx.export(model, (torch.empty(1, 3, 224, 224),), home / "model.onnx")
    job = onnx_model.Options([(128, 3, 224, 224)], "bf16", "nhwc")
    from_onnx, faults = onnx_model.read((home / "model.onnx").read_bytes(), job)
    model.train().to(memory_format=torch.channels_last)
    batch = torch.empty(128, 3, 224, 224, device="meta")
    from_module = tunerd.layers(model, batch, autocast=torch.bfloat16)

    def unnamed(layers):
        return [dataclasses.replace(layer, name=None) for layer in layers]

    def cases(text):
        dry_run = ["tunerctl", "tune", "--dry-run", "--format=csv", "-"]
        lines = subprocess.check_output(dry_run, input=text, text=True).splitlines()
        return sorted(line.partition(",")[2] for line in lines if not line.endswith(",0"))

    assert (unnamed(from_onnx), faults) == (unnamed(from_module), [])
    example = Path(__file__).parents[3] / "examples/resnet50.csv"
    assert cases(problem_list(from_module)) == cases(example.read_text())
