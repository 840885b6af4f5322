"""Which ColocationConfiguration a pod gets."""

import json

from controllers.colocation import plan
from pyroclast.api.colocation import CONFIG, CONFIG_NAME, ColocationConfiguration
from pyroclast.api.meta import parse, rfc3339
from pyroclast.api.pod import Pod


def configuration(name, created, selector, **ratios):
    metadata = {"name": name, "creationTimestamp": rfc3339(created)}
    body = {"metadata": metadata, "spec": {"selector": selector, "memoryQos": ratios}}
    return parse(body, ColocationConfiguration)


def pod(annotations=None):
    return parse({"metadata": {"labels": {"app": "web"}, "annotations": annotations}}, Pod)


def test_the_newest_match_applies_and_is_written_once():
    known = [
        configuration("new", 2, {"matchLabels": {"app": "web"}}, lowRatio=50),
        configuration("old", 1, {}, lowRatio=10),
        configuration("other", 3, {"matchLabels": {"app": "db"}}),
        configuration("no-selector", 4, None),
    ]

    change = plan(pod(), known)

    ratios = {"highRatio": 100, "lowRatio": 50, "minRatio": 0}
    assert (change[CONFIG_NAME], json.loads(change[CONFIG])) == ("new", {"memoryQos": ratios})
    assert plan(pod(change), known) == {}


def test_only_a_pod_that_had_a_configuration_is_reset():
    assert plan(pod({CONFIG_NAME: "gone", CONFIG: "x"}), []) == {CONFIG_NAME: None, CONFIG: "{}"}
    assert plan(pod({CONFIG: "by hand"}), []) == plan(pod(), []) == {}
