"""What the scheduler would answer to `pyroclast defrag --apply`, worked out on a snapshot."""

from pyroclast.api.meta import parse, to_json
from pyroclast.api.scheduler_state import DEFRAG_PREFIX, DefragRequest, defrag_requests
from simulator.cluster.scheduling import build_engine
from simulator.input.reading import add_objects
from simulator.input.scenario import Scenario, engine_kinds
from simulator.input.snapshot import Snapshot


def answer(snapshot: Snapshot, request: DefragRequest) -> DefragRequest:
    """The engine is the scheduler's own, but nothing carries out what it decides."""
    scenario = Scenario()
    add_objects(scenario, [to_json(snapshot)], "the cluster")
    engine, now = build_engine(scenario).engine, scenario.start or 0.0
    for kind in engine_kinds():
        objects = [parse(each.body, kind.model) for each in scenario.latest(kind).values()]
        for each in sorted(objects, key=lambda each: each.metadata.created):
            engine.observe(kind, None, each, now)
    engine.restore(scenario.records)
    engine.defragment(DEFRAG_PREFIX, request, now)
    while True:
        if found := defrag_requests(engine.step(now).records):
            return found[DEFRAG_PREFIX]
