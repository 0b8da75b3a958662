"""`python -m tunerd layers` on jobs' logs."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from tunerd._layer import problem_list
from tunerd._readers import log

LOGS = Path(__file__).parent / "logs"
BLOCK = (LOGS / "pytorch-params.txt").read_text()
ALARM = (LOGS / "xla-alarm.txt").read_text()
BLOCK_ROW = "f16,nhwc,10x12x50x70,20,3x5,2x1,1x2,1x1,2,fwd"
ALARM_ROW = "bf16,nhwc,6x24x90x38,40,5x3,2x1,2x2,1x2,4,fwd"


def rows(text, encoding="utf-8"):
    """Those of the list, without their names."""
    layers, faults = log.read(text.encode(encoding))
    assert faults == []
    return [row.partition(",")[2] for row in problem_list(layers).splitlines()[1:]]


def command(*arguments, text=""):
    words = [sys.executable, "-m", "tunerd", "layers", *map(str, arguments)]
    return subprocess.run(words, input=text, capture_output=True, text=True, timeout=60)


def alarm(result, operands, attributes, target):
    return (
        f"E slow_operation_alarm.cc:65] Trying algorithm eng0{{}} for conv ({result}, u8[0]{{0}}) "
        f'custom-call({operands}), {attributes}, custom_call_target="__cudnn${target}", is taking\n'
    )


@pytest.mark.parametrize("name", ["pytorch-params", "xla-alarm"])
def test_tunerctl_reads_the_list_as_the_layer_that_the_log_means(name):
    def cases(text):
        dry_run = ["tunerctl", "tune", "--dry-run", "--format=json", "-"]
        printed = subprocess.check_output(dry_run, input=text, text=True)
        return [json.loads(line) | {"name": ""} for line in printed.splitlines()]

    done = command(LOGS / f"{name}.txt")
    assert (done.returncode, done.stderr) == (0, "")
    assert cases(done.stdout) == cases((LOGS / f"{name}.csv").read_text()) != []


@pytest.mark.parametrize(
    "change",
    [
        lambda text: textwrap.indent(text, "[rank3]: "),
        lambda text: textwrap.indent(text, "2025-01-02 03:04:05,678 "),
        lambda text: textwrap.indent(text, "\x1b[31m# \x1b[0m"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", " "),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: textwrap.fill(text, 80, break_long_words=False, break_on_hyphens=False),
        lambda text: json.dumps({"message": text}),
        lambda text: "epoch 1\r" * 9 + "\n" * 5000 + text * 3 + "at::native::ConvolutionParams&\n",
    ],
)
def test_how_a_log_was_kept_changes_nothing(change):
    assert rows(change(BLOCK + ALARM)) == [BLOCK_ROW, ALARM_ROW]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_the_encoding_changes_nothing(encoding):
    assert rows("loss é\n" + BLOCK, encoding) == [BLOCK_ROW]


@pytest.mark.parametrize("prefix", ["[rank{}]: ", " {}: "])
def test_the_lines_of_two_ranks_are_kept_apart(prefix):
    other = BLOCK.replace("dimA = 10,", "dimA = 11,")
    pairs = zip(BLOCK.splitlines(), other.splitlines(), strict=True)
    text = "".join(f"{prefix.format(0)}{a}\n{prefix.format(1)}{b}\n" for a, b in pairs)
    assert rows(text) == [BLOCK_ROW, BLOCK_ROW.replace("10x", "11x")]


@pytest.mark.parametrize(
    ("lines", "passes"),
    [
        (["Backward data algorithm"], "dgrad"),
        (["Backward filter algorithm"], "wgrad"),
        (["Backward filter algorithm", "Forward algorithm"], "fwd wgrad"),
        (["Exit status"], "all"),
    ],
)
def test_the_last_line_of_a_block_gives_its_pass(lines, passes):
    text = "".join(BLOCK.replace("Forward algorithm", line) for line in lines)
    assert rows(text) == [BLOCK_ROW.replace("fwd", passes)]


def test_a_block_in_three_dimensions_uses_the_third_of_each_setting():
    text = (
        BLOCK.replace("nbDims = 4", "nbDims = 5")
        .replace("NHWC", "NCHW")
        .replace("[2, 1, 0]", "[2, 1, 3]")
        .replace("[1, 1, 0]", "[1, 1, 2]")
        .replace("50, 70,", "50, 70, 9,")
        .replace("25, 70,", "25, 70, 3,")
        .replace("3, 5,", "3, 5, 2,")
    )
    assert rows(text) == ["f16,nchw,10x12x50x70x9,20,3x5x2,2x1x3,1x2x0,1x1x2,2,fwd"]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        (
            alarm(
                "f32[4,6,21]{2,1,0}",
                "f32[4,8,10]{2,1,0} %a, f32[8,6,3]{2,1,0} %b",
                "window={size=3 stride=2}, dim_labels=bf0_oi0->bf0",
                "convBackwardInput",
            ),
            "f32,nchw,4x6x21,8,3,2,0,1,1,dgrad",
        ),
        (
            alarm(
                "f16[8,1,2,3,6]{4,3,2,1,0}",
                "f16[4,9,10,11,6]{4,3,2,1,0}, f16[4,9,9,11,8]{4,3,2,1,0}",
                "window={size=1x2x3 pad=0_0x0_0x1_1}, dim_labels=b012f_o012i->b012f",
                "convBackwardFilter",
            ),
            "f16,nhwc,4x6x9x10x11,8,1x2x3,1x1x1,0x0x1,1x1x1,1,wgrad",
        ),
        (
            alarm(  # Labelled channels last, but channels first in memory.
                "f32[4,7,6,8]{2,1,3,0}",
                "f32[4,9,10,6]{2,1,3,0}, f32[3,5,6,8]{1,0,2,3}",
                "window={size=3x5 rhs_reversal=1x1}, dim_labels=b01f_01io->b01f",
                "convForward",
            ),
            "f32,nchw,4x6x9x10,8,3x5,1x1,0x0,1x1,1,fwd,convolution",
        ),
    ],
)
def test_an_alarm_s_operands_take_the_roles_of_its_pass(text, row):
    assert rows(text) == [row]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BLOCK[:300], "cut off"),
        (BLOCK.replace("10, 20, 25", "10, 20, 26"), "do not give output [10, 20, 26, 70]"),
        (BLOCK.replace("groups = 2", "groups = 0"), "do not give output"),
        (BLOCK.replace("groups = 2", ""), "no readable groups"),
        (BLOCK.replace("HALF", "INT8"), "does not tune CUDNN_DATA_INT8"),
        (ALARM[:250], "cut off"),
        (ALARM.replace("bf16", "s8"), "convolutions of s8"),
        (ALARM.replace("pad=2_2x", "pad=1_3x"), "padding differs"),
        (ALARM.replace("stride=2x1", "stride=2xx"), "no readable stride"),
        (ALARM.replace("b01f_", "b0f_"), "labels b0f do not fit"),
        (ALARM.replace("b01f_", "b0f1_"), "neither all channels first"),
        (alarm("f32[2,2,9]{2,1,0}", "%a, %b", "window={size=9}", "convForward"), "operands"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_line_and_the_rest_is_kept(text, cause):
    layers, (fault,) = log.read(f"one\ntwo\n{text}\n{BLOCK}{ALARM}".encode())
    assert fault.startswith("line 3: ")
    assert cause in fault
    assert [layer.out_channels for layer in layers] == [20, 40]


def test_the_exit_status_tells_a_partial_list_from_none(home):
    partial = command("-", text=BLOCK + ALARM[:250])
    assert (partial.returncode, partial.stdout.splitlines()[1]) == (1, f"line.1,{BLOCK_ROW}")
    assert partial.stderr.startswith("tunerd layers: -: line 30: ")
    with open(home / "huge.log", "wb") as file:
        file.truncate(2**31 + 1)
    for done, cause in (
        (command("-", text="loss 0.1\n"), "neither an ONNX model nor a log"),
        (command("-", "--dtype=f16", text=BLOCK), "do not apply"),
        (command(home / "absent"), "No such file"),
        (command(home / "huge.log"), "larger than 2 GiB"),
    ):
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr


def test_the_package_imports_neither_torch_nor_onnx_until_it_needs_one():
    code = "import sys; sys.modules.update(torch=None, onnx=None); import tunerd.__main__ as m; "
    words = [sys.executable, "-c", code + "sys.exit(m.main())", "layers", "-"]
    assert subprocess.run(words, input=BLOCK.encode()).returncode == 0
    done = subprocess.run(words, input="\x08\x0a", capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install onnx" in done.stderr
