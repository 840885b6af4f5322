"""Rows, made from objects as the mirror would make them."""

from dashboard import rows
from pyroclast.api.core import Node
from pyroclast.api.meta import parse
from pyroclast.api.pod import Pod
from pyroclast.gpus.annotations import VOLCANO, Slice
from sandbox.nodes import builder
from tests.e2e.harness import builders


def work(name, *, namespace="ns", phase="Pending", queue="default", created=0, reason=""):
    return rows.WorkRow(namespace, name, phase, queue, "", 0, 1, created, reason)


def node(name="n", *, cordoned=False, **options):
    body = builder.node(name, **options)
    body["spec"]["unschedulable"] = cordoned
    return rows.node_row(parse(body, Node))


def pod(name, *slices, on="n", namespace="ns", phase="Running", dialect=VOLCANO, **options):
    """Each slice is `(card index, memory, cores)`."""
    body = builders.pod(name, nodeName=on, **options)
    parts = tuple(Slice(builder.card_id(on, index), *size) for index, *size in slices)
    body["metadata"]["namespace"] = namespace
    body["metadata"]["annotations"].setdefault(dialect.assigned, dialect.encode((parts,)))
    return rows.pod_row(parse(body | {"status": {"phase": phase}}, Pod))
