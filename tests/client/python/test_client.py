import dataclasses
import json
import subprocess

import pytest
import tunerd

LAYER = tunerd.Layer(name='a, "b"', dtype="f32", input=(8, 4, 9, 9), out_channels=8, kernel=3)


def test_a_layer_misses_until_it_is_tuned(socket):
    client = tunerd.Client(socket=socket)
    assert [row.miss_reason for row in client.query(LAYER)] == ["unknown"] * 3
    (swept,) = client.tune([LAYER], passes=["fwd"])
    (hit,) = client.query(LAYER, passes=["fwd"])
    assert (swept.outcome, hit.outcome, hit.choice) == ("swept", "hit", swept.choice)
    assert (hit.pass_, hit.layer.name, hit.layer.kernel) == ("fwd", LAYER.name, (3, 3))
    assert hit.time_us > 0


def test_constraints_reach_the_daemon_also_when_zero(socket):
    client = tunerd.Client(socket=socket)
    (best,) = client.tune(LAYER, passes=["fwd"])
    (lean,) = client.query(LAYER, passes=["fwd"], max_workspace=0, deterministic=True)
    assert best.workspace_bytes > 0
    assert (lean.workspace_bytes, lean.deterministic) == (0, True)


def test_a_query_can_ask_for_the_nearest_size(socket):
    client = tunerd.Client(socket=socket)
    client.tune(LAYER, passes=["fwd"])
    larger = dataclasses.replace(LAYER, input=(9, 4, 9, 9))
    (row,) = client.query(larger, passes=["fwd"], nearest=True)
    assert (row.outcome, row.tuned_input) == ("nearest", "8x4x9x9")


def test_what_is_listed_can_be_asked_again(socket, home):
    (home / "-list.csv").write_text("dtype,input,out_channels,kernel\nf32,2x4x50,8,5\n")
    client = tunerd.Client(socket=socket)
    client.tune(home / "-list.csv")
    (row,) = client.dump(pass_="wgrad")
    assert [again.outcome for again in client.query(row.layer)] == ["hit"] * 3
    assert client.dump(dtype="f16") == []


def test_a_row_has_every_field_of_tunerctl(socket):
    tunerd.Client(socket=socket).tune(LAYER, passes=["fwd"])
    record = json.loads(
        subprocess.check_output(["tunerctl", "dump", "--socket", socket, "--format=json"])
    )
    fields = dataclasses.fields(tunerd.Layer) + dataclasses.fields(tunerd.Row)
    assert {field.name.rstrip("_") for field in fields} - {"layer", "passes"} == set(record)


def test_bad_input_and_an_absent_daemon_are_different_errors(home):
    client = tunerd.Client(socket=home / "absent")
    with pytest.raises(ValueError, match="groups"):
        client.query(dataclasses.replace(LAYER, groups=3))
    with pytest.raises(tunerd.Error, match="absent"):
        client.query(LAYER)


def test_a_layer_is_tuned_in_its_own_passes_and_keeps_its_count(socket):
    layer = dataclasses.replace(LAYER, name="=1+1", passes=["fwd", "wgrad"], count=4)
    rows = tunerd.Client(socket=socket).tune(layer)
    assert [(row.pass_, row.layer.count, row.layer.name) for row in rows] == [
        ("fwd", 4, "=1+1"),
        ("wgrad", 4, "=1+1"),
    ]


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"groups": 3}, "Layer at index 1: groups: 3 does not divide"),
        ({"name": "head", "dtype": "int8"}, "Layer 'head' at index 1: dtype: "),
        ({"passes": ["back"]}, "Layer at index 1: passes: "),
    ],
)
def test_a_bad_layer_is_named_with_its_argument(home, change, start):
    good = dataclasses.replace(LAYER, name="two\nlines")
    bad = dataclasses.replace(LAYER, **{"name": None} | change)
    with pytest.raises(ValueError) as error:
        tunerd.Client(socket=home / "absent").query([good, bad, good])
    assert str(error.value).startswith(start)


@pytest.mark.parametrize("arguments", [{"max_workspace": "lots"}, {"passes": ["back"]}])
def test_a_bad_argument_is_not_called_a_flag(home, arguments):
    with pytest.raises(ValueError, match=rf"^{next(iter(arguments))}\b") as error:
        tunerd.Client(socket=home / "absent").query(LAYER, **arguments)
    assert "--" not in str(error.value)


def test_the_version_is_that_of_the_programs():
    printed = subprocess.check_output(["tunerctl", "--version"], text=True)
    assert tunerd.__version__ in printed.split()
