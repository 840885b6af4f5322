"""The usage record, against a bill that is worked out from every write in a history.

The true bill uses none of Pyroclast's code, so that a wrong sum there cannot excuse itself here.
"""

import json
import math
import time
from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple

from pyroclast.usage.reading import read_usage
from tests.faults import world as w

KEYS = ("queue", "user", "namespace", "model")
FIGURES = ("gpuHours", "cpuHours", "memoryGibHours")
_USER = "pyroclast.io/submitted-by"
_TIME_TO_LIST = 1
"""Seconds from the end of a watch until the controllers have listed its objects again."""


class Comparison(NamedTuple):
    true: Counter
    recorded: Counter
    """Both in seconds, by the values of `KEYS` and the name of a figure."""
    untraceable: Counter
    """What may be missing because a part of the history was discarded before the controllers read
    it: that part of the pods deleted in it, and the pods of claims allocated and cleared in it."""
    without_model: Counter = Counter()
    """The CPU and memory of those claims' pods, which are billed under no GPU model."""

    def error(self, figure, *, excused=False):
        """The differences of all rows, whatever their signs, as a part of the total."""
        rows = [row for row in {*self.true, *self.recorded} if row[-1] == figure]
        missing = {row: self.true[row] - self.recorded[row] for row in rows}
        wrong = sum(
            max(n - excused * self.untraceable[row], -n - excused * self.without_model[row], 0)
            for row, n in missing.items()
        )
        return wrong / max(1, sum(self.true[row] for row in rows))

    @property
    def gpu_seconds(self):
        return sum(n for row, n in self.recorded.items() if row[-1] == "gpuHours")

    @property
    def violations(self):
        worst = max(self.error(figure, excused=True) for figure in FIGURES)
        return [f"bill: {worst:.2%} off, apart from untraceable pods"] if worst > 0.01 else []

    def __str__(self):
        return "; ".join(
            f"{figure} {sum(n for row, n in self.true.items() if row[-1] == figure) / 3600:.3f}, "
            f"off by {self.error(figure):.2%}"
            for figure in FIGURES
        )


def compare(rig):
    client = rig.client
    with rig.history_file.open() as lines:
        changes = [json.loads(line) for line in lines]
    now = time.time()
    months = {time.strftime("%Y-%m", time.gmtime(at)) for at in (changes[0]["at"], now)}
    rows = [row for month in months for row in read_usage(client, month, now=now).rows(KEYS)]
    claimed = lost_with_claims(changes, rig.proxy.gaps["resourceclaims"])
    untraceable = lost_with_pods(changes, rig.proxy.gaps["pods"]) + claimed
    return Comparison(true_bill(changes, now), in_seconds(rows), untraceable, unlisted(claimed))


def unlisted(bill):
    """The CPU and memory of a bill, as they are listed if the GPUs are not known."""
    rest = Counter()
    for (*account, _, figure), seconds in bill.items():
        if figure != "gpuHours":
            rest[*account, "", figure] += seconds
    return rest


def lost_with_pods(changes, gaps):
    """Each gap is the last revision that was read, and the time at which the rest was refused."""
    spans = [
        (next((each["at"] for each in reversed(changes) if each["revision"] <= read), 0), at)
        for read, at in gaps
    ]
    lost = Counter()
    for run in _runs(changes):
        deleted = run.get("deleted", math.inf)
        if begins := [began for began, at in spans if began <= deleted < at + _TIME_TO_LIST]:
            seconds = max(0, run["end"] - max(run["start"], int(min(begins))))
            lost.update({row: rate * seconds for row, rate in run["rates"].items()})
    return lost


def lost_with_claims(changes, gaps):
    lost = Counter()
    for run in _runs(changes):
        allocated, cleared = run.get("allocated", 0), run.get("cleared", math.inf)
        if any(read < allocated and cleared < at + _TIME_TO_LIST for read, at in gaps):
            seconds = max(0, run.get("end", 0) - run["start"])
            lost.update({row: n * seconds for row, n in run["rates"].items()})
    return lost


def in_seconds(rows):
    seconds = Counter()
    for row in rows:
        for figure in FIGURES:
            seconds[*(row[key] for key in KEYS), figure] += row[figure] * 3600
    return seconds


def true_bill(changes, now):
    """`changes` are `{at, key, object}`, where a deletion's object is None."""
    bill = Counter()
    for run in _runs(changes):
        for row, rate in run["rates"].items():
            bill[row] += rate * max(0, run.get("end", int(now)) - run["start"])
    return bill


def _runs(changes):
    groups, nodes, cards, latest, runs = {}, {}, {}, {}, {}
    devices, claimed, allocated = {}, defaultdict(dict), {}
    for change in changes:
        each = change["object"]
        kind = each["kind"] if each else None
        if kind == "PodGroup":
            groups[each["metadata"]["namespace"], w.name(each)] = each
        elif kind == "Node":
            nodes[w.name(each)] = each
            cards |= _cards(each)
        elif kind == "ResourceSlice":
            devices |= w.published(each)
        elif kind == "ResourceClaim" and w.allocated(each):
            models = (devices[device].model for device in w.allocated(each))
            claimed[w.owner(each)][w.name(each)] = list(filter(None, models))
            allocated.setdefault(w.owner(each), change["revision"])
        elif kind == "ResourceClaim" and w.owner(each) in runs:
            runs[w.owner(each)].setdefault("cleared", change["at"])
            runs[w.owner(each)]["allocated"] = allocated.get(w.owner(each), 0)
        elif kind == "ResourceClaim":
            allocated.pop(w.owner(each), None)  # its scheduler gave way before the bind
        elif kind == "Pod" and w.node_of(each) and each["status"].get("startTime"):
            latest[change["key"]] = each
            models = [model for one in claimed[w.uid(each)].values() for model in one]
            rates = _rates(each, groups, nodes, cards, models)
            run = runs.setdefault(w.uid(each), {"rates": rates})
            run["start"] = _seconds(each["status"]["startTime"])
            if w.finished(each):
                run.setdefault("end", _end(each, change["at"]))
        elif each is None and (pod := latest.pop(change["key"], None)):
            runs[w.uid(pod)].setdefault("end", int(change["at"]))
            runs[w.uid(pod)]["deleted"] = change["at"]
    return runs.values()


def _end(pod, seen):
    if pod["status"].get("reason", "").startswith(("OutOf", "UnexpectedAdmission")):
        return 0
    states = (each["state"] for each in pod["status"].get("containerStatuses", ()))
    ends = [_seconds(each["terminated"]["finishedAt"]) for each in states if "terminated" in each]
    return max(ends, default=int(seen))


def _rates(pod, groups, nodes, cards, claimed_models):
    namespace, asked = pod["metadata"]["namespace"], w.request(pod)
    group = groups[namespace, w.group_of(pod)]
    gpus, model = len(claimed_models), next(iter(claimed_models), "")
    for card, memory, cores in w.assigned(pod):
        size, model = cards[card]
        gpus += 1 if cores == 100 else memory / size
    if not gpus and (gpus := asked["nvidia.com/gpu"]):
        model = nodes[w.node_of(pod)]["metadata"]["labels"]["nvidia.com/gpu.product"]
    user = w.note(group, _USER, f"namespace:{namespace}")
    row = group["spec"]["queue"], user, namespace, model.removeprefix("NVIDIA-").replace(" ", "-")
    sizes = gpus, asked["cpu"], asked["memory"] / 2**30
    return {(*row, figure): float(size) for figure, size in zip(FIGURES, sizes, strict=True)}


def _cards(node):
    volcano = w.note(node, "volcano.sh/node-vgpu-register", "").split(":")
    hami = json.loads(w.note(node, "hami.io/node-nvidia-register", "[]"))
    fields = (entry.split(",") for entry in volcano if entry)
    return {each[0]: (int(each[2]), each[3]) for each in fields} | {
        each["id"]: (each["devmem"], each["type"]) for each in hami
    }


def _seconds(text):
    return int(datetime.fromisoformat(text).timestamp())
