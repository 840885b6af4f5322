"""What the sharing tests have in common: the manual's examples, and a Job's stated reason."""

import re
from collections import defaultdict
from pathlib import Path

import yaml

from pyroclast.api.podgroup import Verdict

_ROOT = Path(__file__).parents[3]


def examples(page):
    """A page's YAML, joined by the kind of each block's first object; "" for a scheduler's conf."""
    found = defaultdict(list)
    for block in re.findall(r"```yaml\n(.*?)```", (_ROOT / page).read_text(), re.DOTALL):
        found[next(yaml.safe_load_all(block)).get("kind", "")].append(block)
    return {kind: "---\n".join(blocks) for kind, blocks in found.items()}


def reason(cluster, job):
    """Why its gang waits, or its pods beyond the minimum."""
    group = cluster.group_of(job)
    conditions = [pod.condition("PodScheduled") for pod in cluster.pods(job)]
    conditions.append(group and group.verdict(Verdict.UNSCHEDULABLE))
    return " ".join(condition.message for condition in conditions if condition)
