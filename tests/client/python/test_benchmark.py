"""How bench/pytorch judges and shows its figures."""

from xml.etree import ElementTree

import report
from harness import Outcome
from results import MODES, Results, judge


def results_with(warm_steps):
    same = {"model": "hifigan", "first_s": 1, "peak_bytes": 2e9, "hits": 1}
    same |= {"gpu": "<GPU>", "torch": "2", "cudnn": 91900}
    runs = [same | {"mode": mode, "steady_s": 0.1} for mode in MODES if mode != "warm"]
    return Results(runs + [same | {"mode": "warm", "steady_s": step} for step in warm_steps])


def failures(results):
    return [verdict.name for verdict in judge(results, "hifigan") if not verdict.passed]


def test_the_median_is_held_to_the_bound():
    assert failures(results_with([0.061, 0.061, 0.5])) == []
    assert failures(results_with([0.01, 0.063, 0.063])) == ["hifigan steady, warm to default"]


def test_a_missing_mode_fails_its_bounds():
    assert len(failures(results_with([]))) == 4


def test_the_table_and_the_chart_show_the_medians():
    results = results_with([0.05, 0.06, 0.5])
    assert "|  | tunerd warm | 1.00 s | 60.0 ms | 2.00 GB | 3 |" in report.table(results)
    assert "60.0 ms" in ElementTree.fromstring("".join(report.chart(results))).itertext()


def test_a_job_s_log_is_counted():
    log = "tunerd: fwd f32: cache eng1\n-- mark\ntunerd: fwd f32: heuristic (not in the cache)\n"
    outcome = Outcome({}, log + "tunerd: 1 hit, 2 sweeps, 3 misses; 1.00 s spent\n")
    assert outcome.counts() == {"hits": 1, "sweeps": 2, "misses": 3}
    assert (outcome.served("cache"), outcome.after_mark().served("cache")) == (1, 0)
