"""`python -m tunerd layers` on ONNX models."""

import subprocess
import sys

import pytest

onnx = pytest.importorskip("onnx")
node = onnx.helper.make_node


def model(sizes, nodes, **weights):
    """A graph from x to y. Its weights are in a file that is not there."""
    tensors = [
        onnx.TensorProto(name=name, dims=dims, data_type=onnx.TensorProto.FLOAT)
        for name, dims in weights.items()
    ]
    for tensor in tensors:
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="absent.data")
    x, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        for name, shape in (("x", sizes), ("y", None))
    )
    return onnx.helper.make_model(onnx.helper.make_graph(nodes, "graph", [x], [y], tensors))


def command(data, *flags):
    data = data if isinstance(data, bytes) else data.SerializeToString()
    words = [sys.executable, "-m", "tunerd", "layers", "-", *flags]
    done = subprocess.run(words, input=data, capture_output=True, timeout=60)
    return done.returncode, done.stdout.decode().splitlines()[1:], done.stderr.decode()


def chain(sizes):
    """Scales its input by a constant, and applies one layer three times."""
    steps = zip("abc", "bcy", strict=True)
    convolutions = [node("Conv", [a, "w"], [b], name=f"to.{b}", pads=[1] * 4) for a, b in steps]
    nodes = [node("Div", ["x", "deviation"], ["a"]), *convolutions]
    return model(sizes, nodes, w=[4, 4, 3, 3], deviation=[1])


def test_a_layer_is_counted_and_has_no_data_gradient_where_nothing_before_it_is_trained():
    row = "to.b,f32,nchw,2x4x8x9,4,3x3,1x1,1x1,1x1,1,"
    assert command(chain([2, 4, 8, 9])) == (0, [row + "fwd wgrad,3", row + "dgrad,2"], "")


def test_open_sizes_are_asked_for_and_flags_describe_the_job():
    status, rows, message = command(chain(["batch", 4, 8, 9]))
    assert (status, rows) == (2, [])
    assert "input 'x' ['batch', 4, 8, 9]; give them with --input" in message
    for sizes in (["batch", 4, 8, 9], [1, 4, 8, 9]):
        inferred = onnx.shape_inference.infer_shapes(chain(sizes))
        _, rows, _ = command(inferred, "--input=32x4x6x6", "--dtype=bf16", "--layout=nhwc")
        assert rows[0] == "to.b,bf16,nhwc,32x4x6x6,4,3x3,1x1,1x1,1x1,1,fwd wgrad,3"
    assert "needs 4 sizes" in command(chain([1, 4, 8, 9]), "--input=32x4")[2]


@pytest.mark.parametrize(
    ("kind", "x", "w", "attributes", "cells"),
    [
        ("Conv", [2, 4, 20], [6, 2, 3], {"group": 2, "dilations": [4]}, "2x4x20,6,3,1,0,4,2,"),
        ("Conv", [2, 4, 20], [6, 4, 4], {"auto_pad": "SAME_UPPER"}, "2x4x21,6,4,1,1,1,1,"),
        ("Conv", [2, 4, 20], [6, 4, 3], {"pads": [2, 0]}, "2x4x22,6,3,1,0,1,1,"),
        (
            "Conv",
            [2, 4, 8, 9, 10],
            [6, 4, 1, 3, 3],
            {"strides": [1, 2, 2], "pads": [0, 1, 2, 0, 1, 2]},
            "2x4x8x9x10,6,1x3x3,1x2x2,0x1x2,1x1x1,1,",
        ),
        (
            "ConvTranspose",
            [2, 4, 20],
            [4, 3, 8],
            {"group": 2, "strides": [4], "pads": [2, 2], "output_padding": [1]},
            "2x4x20,6,8,4,2,1,2,true,1,",
        ),
    ],
)
def test_a_node_becomes_the_layer_that_pytorch_would_run(kind, x, w, attributes, cells):
    _, rows, _ = command(model(x, [node(kind, ["x", "w"], ["y"], **attributes)], w=w))
    assert rows == [f"y,f32,nchw,{cells}fwd wgrad,1"]
    text = "name,dtype,layout,input,out_channels,kernel,stride,padding,dilation,groups,"
    text += "transposed,output_padding," * (kind != "Conv") + f"pass,count\n{rows[0]}\n"
    subprocess.run(["tunerctl", "tune", "--dry-run", "-"], input=text.encode(), check=True)


def test_a_node_s_name_stays_text():
    nodes = [node("Conv", ["x", "w"], ["y"], name='=a,"b"\x1b\n')]
    assert command(model([2, 4, 20], nodes, w=[6, 4, 3]))[1][0].startswith('"\'=a,""b""??",f32')


def test_a_convolution_that_is_left_out_is_named():
    inner = onnx.helper.make_graph([node("Conv", ["x", "w"], ["z"])], "branch", [], [])
    nodes = [
        node("Conv", ["x", "w"], ["y"]),
        node("ConvInteger", ["x", "w"], ["a"], name="quantized"),
        node("If", ["x"], ["b"], name="choice", then_branch=inner, else_branch=inner),
        node("Conv", ["b", "w"], ["c"], name="unsized"),
    ]
    status, rows, messages = command(model([2, 4, 20], nodes, w=[6, 4, 3]))
    assert (status, len(rows)) == (1, 1)
    names = [line.split("'")[1] for line in messages.splitlines()]
    assert names == ["quantized", "choice", "unsized"]


def test_a_model_that_is_cut_off_is_refused():
    status, rows, message = command(chain([2, 4, 8, 9]).SerializeToString()[:100])
    assert (status, rows) == (2, [])
    assert "not a whole ONNX model" in message
