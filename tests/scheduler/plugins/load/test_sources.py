"""Reading each kind of source, and the map `metrics` that names it."""

import json
import math

import pytest

from pyroclast.api.meta import rfc3339
from scheduler.config.assembly import assemble
from scheduler.config.problems import Effect
from scheduler.config.review import review
from scheduler.engine.calls import Reply
from tests.cli.invoke import invoke
from tests.scheduler.plugins.load.measured import MeasuredWorld, measuring, vector
from tests.scheduler.world import START, conf

SECRET = "hunter2"
NAMES = ("fresh", "old", "missing")


def sampled(answer, **metrics):
    world = MeasuredWorld(measuring("usage", metrics=metrics))
    for name in NAMES:
        world.node(name)
    world.answer = answer
    return world.run(1)


def loads(world):
    samples, rows = world.sampler.samples, world.engine.cluster.nodes.rows
    found = {name: tuple(samples.percent(i)[row] for i in (0, 1)) for name, row in rows.items()}
    return {name: load for name, load in found.items() if not all(map(math.isnan, load))}


def custom_metrics(call):
    if "nodes" not in call.url:
        return {"preferredVersion": {"version": "v1beta2"}}
    value = "810m" if "cpu" in call.url else "1"
    return {
        "items": [
            {"describedObject": {"name": name}, "timestamp": rfc3339(START - age), "value": value}
            for name, age in (("fresh", 240), ("old", 360))
        ]
    }


def elasticsearch(_):
    def field(mean, age):
        return {"mean": {"value": mean}, "latest": {"value": mean and 1000 * (START - age)}}

    buckets = [
        {"key": "fresh", "cpu": field(0.81, 240), "memory": field(1, 0)},
        {"key": "old", "cpu": field(0.5, 360), "memory": field(None, 0)},
    ]
    return {"hits": {}, "aggregations": {"nodes": {"buckets": buckets}}}


@pytest.mark.parametrize(
    ("kind", "answer", "calls"),
    [
        ("prometheus", lambda call: vector({"fresh": 81 if "cpu" in call.url else 100}), 2),
        ("prometheus_adaptor", custom_metrics, 3),
        ("elasticsearch", elasticsearch, 1),
    ],
)
def test_a_round_makes_a_few_calls_and_leaves_out_old_and_missing_samples(kind, answer, calls):
    world = sampled(answer, type=kind)
    assert (loads(world), len(world.calls)) == ({"fresh": (81, 100)}, calls)
    assert (world.sampler.problem, world.sampler.samples.unknown()) == ("", 2)
    assert len(world.run(60).calls) == 3 * calls


@pytest.mark.parametrize("kind", ["prometheus", "prometheus_adaptor", "elasticsearch"])
@pytest.mark.parametrize("body", [b"<html>\xff", b"{}"])
def test_an_unreadable_answer_is_a_failure_of_the_source(kind, body):
    world = sampled(lambda _: Reply(body), type=kind)
    assert (loads(world), world.sampler.problem) == ({}, "gave an answer that cannot be read")


def test_so_is_an_answer_that_names_no_node():
    world = sampled(lambda _: vector({"10.0.0.1:9100": 50}))
    assert "no recent samples of CPU and memory under any node's name" in world.sampler.problem


def test_elasticsearch_is_asked_with_its_settings_as_they_were_written():
    text = conf("usage") + (
        "metrics: {type: elasticsearch, address: 'https://127.0.0.1:9200/', interval: 1m,\n"
        "  tls.insecureSkipVerify: true, elasticsearch.index: 'a-*',\n"
        "  elasticsearch.password: 0123,\n"
        "  elasticsearch.username: me@x, elasticsearch.hostnameFieldName: host.name}\n"
    )
    world = MeasuredWorld(review(text).text)
    world.node()
    (call,) = world.run(59).calls
    assert (call.url, call.verify_tls) == ("https://me%40x:0123@127.0.0.1:9200/a-*/_search", False)
    assert json.loads(call.body)["aggs"]["nodes"]["terms"] == {"field": "host.name", "size": 1}


def test_no_source_is_asked_or_checked_unless_a_plugin_needs_it():
    assembled = assemble(measuring(metrics={"type": "graphite"}))
    assert (assembled.sampler, assembled.warnings) == (None, [])


def test_a_plugin_without_a_source_is_only_warned_of():
    (problem,) = review(conf("usage")).problems
    assert (problem.effect, "no source in metrics" in problem.cause) == (Effect.HARMLESS, True)


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        (f"{{address: 'http://me:{SECRET}@host'}}", "argument type: must be one of"),
        (f"{{type: prometheus, address: 'me:{SECRET}@host'}}", "argument address: must be a URL"),
        (f"{{type: prometheus, address: 'http://me:1/{SECRET}@host'}}", "percent-encoded"),
        (f"{{type: prometheus, address: 'http://me:{SECRET}'}}", "argument address"),
        (f"{{type: prometheus_adaptor, elasticsearch.password: [{SECRET}]}}", "password: Expected"),
        (f"{{type: prometheus_adaptor, elasticsearch.password:{SECRET}}}", "did you mean elastic"),
        (f"{{type: prometheus_adaptor, elasticsearch.password: a,{SECRET}}}", "key is not known"),
        (f"{{type: prometheus_adaptor, elasticsearch.password: *{SECRET}}}", "undefined alias"),
        ("{type: prometheus_adaptor, interval: 30}", "argument interval: '30' is not a duration"),
        (f"http://me:{SECRET}@host", "argument type"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(tmp_path, metrics, words):
    (file := tmp_path / "scheduler.conf").write_text(f"{conf('usage')}metrics: {metrics}\n")
    result = invoke("pyroclast", "config", "check", file)
    assert (result.code, result.err.count("Error:"), words in result.err) == (255, 1, True)
    reviewed = review(file.read_text())
    assert SECRET not in result.err + repr(reviewed.problems)
    assert SECRET not in reviewed.configuration.without_credentials().text()


def test_without_its_credentials_a_configuration_still_names_its_source():
    given = {"address": f"http://me:{SECRET}@host:9/x", "elasticsearch.password": SECRET}
    text = review(measuring("usage", metrics=given)).configuration.without_credentials().text()
    assert text == review(measuring("usage", metrics={"address": "http://host:9/x"})).text
