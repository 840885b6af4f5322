"""Turning runs into a table, ratios and a chart."""

import json
from xml.etree import ElementTree

import pytest

from benchmarks import chart, contenders, meters
from benchmarks.contenders import BareApi, KubeScheduler, Pyroclast
from benchmarks.main import main
from benchmarks.report import Report


def test_contenders_take_turns_and_are_judged_by_medians():
    order, rates = [], iter([10, 4, 90, 5, 20, 6])

    def measure(contender):
        order.append(contender.name)
        return {"rate": next(rates)} | ({"once": 1} if len(order) == 1 else {})

    results = contenders.compare([Pyroclast(), KubeScheduler()], 3, measure)

    assert order == ["pyroclast", "kube-scheduler"] * 3
    assert contenders.ratios(results, "rate", "rate") == {"rate_over_kube_scheduler": 4}
    assert "once" not in results["pyroclast"]


def test_a_figure_that_a_rival_lacks_is_a_dash_and_has_no_ratio():
    found = {"pyroclast": {"memory": 5}, "bare": {}}
    results = contenders.compare([Pyroclast(), BareApi()], 1, lambda each: found[each.name])
    assert contenders.ratios(results, "memory", "memory") == {}
    assert Report({"runs": 1}, list(results.values())).as_text().endswith("bare       -")


def test_writes_are_all_but_reads_and_leases():
    counted = [
        ("POST", "pods", "", 201, 3),
        ("POST", "pods", "", 409, 1),
        ("POST", "pods", "binding", 201, 2),
        ("APPLY", "queues", "", 200, 1),
        ("LIST", "pods", "", 200, 7),
        ("PUT", "leases", "", 200, 9),
    ]
    text = "\n".join(
        f'apiserver_request_total{{code="{code}",resource="{resource}",subresource="{sub}",'
        f'verb="{verb}"}} {count}'
        for verb, resource, sub, code, count in counted
    )
    assert meters.writes_in(text) == {"pods": 4, "pods/binding": 2, "queues": 1}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["--only", "slurm"], "--only takes pyroclast, bare, not 'slurm'"),
        (["--volcano", "/nowhere"], "/nowhere lacks Volcano's vc-webhook-manager"),
    ],
)
def test_a_wrong_contender_is_refused_before_anything_starts(arguments, error, capsys):
    assert main(["latency", *arguments]) == 1
    assert error in capsys.readouterr().err


@pytest.mark.parametrize(
    ("benchmark", "flag", "program"),
    [("binds", "--kai", "scheduler"), ("jobs", "--kueue", "kueue")],
)
def test_a_peers_folder_without_its_programs_is_refused(benchmark, flag, program, tmp_path, capsys):
    assert main([benchmark, flag, str(tmp_path)]) == 1
    assert f"{tmp_path} lacks the program {program}" in capsys.readouterr().err


def test_bars_are_in_proportion_within_each_burst():
    rows = [("1x1", "pyroclast", 1), ("1x1", "<rival>", 4), ("2x2", "pyroclast", 9)]
    results = [{"burst": burst, "name": name, "seconds": value} for burst, name, value in rows]
    drawn = ElementTree.fromstring(chart.draw([{"benchmark": "jobs", "results": results}]))
    _, *bars = drawn.findall("{*}rect")
    assert [int(bar.get("width")) for bar in bars] == [110, 440, 440]
    assert "<rival>" in [each.text for each in drawn.findall("{*}text")]


def test_a_small_burst_runs_on_a_sandbox_of_its_own_and_its_writes_are_counted(capsys):
    small = ["--bursts", "10x8", "--nodes=3", "--runs=1", "--only", "pyroclast"]
    assert main(["jobs", *small, "--json"]) == 0
    (result,) = json.loads(capsys.readouterr().out)["results"]
    assert 3 < result["writes_per_pod"] < 6, "a create, a bind and an event, and a few for its Job"
