"""What plugins are handed keeps the public attributes and methods that it had when released.

To remove a name from these lists is to break plugins, so it must be in the changelog.
"""

import inspect

import pytest

from tests.e2e.harness.builders import vgpu
from tests.scheduler.world import World

RELEASED = {
    "cluster": """
        arriving(group) capacity() cards free() groups guarded(group) least_charge(shape) leaving
        mark_leaving(member) members nodes now objects(resource) on_node on_undo(undo)
        place(member,row) promised queues recharge(group) remove(member) retry_at(when)
        row(name) smallest_card(dialect) timed trackers trial()
    """,
    "pod": """
        assignment bound charge group leaving of_job ours pod role row run_time sent shape started
        subgroup tags uid
    """,
    "group": """
        admitted arrival charge charge_with(change,pods,live) counted() has_run hopeless key kind
        leaving live live_roles may_evict members min_member min_resources minimum namespace placed
        podgroup posted priority problem queue ready role_minimums run_time succeeded
        surplus(used,live) used wait waiting waiting_shapes waiting_since waiting_sorted
    """,
    "shape": """
        annotations cards charge(assignment) constraints problem request spec
    """,
    "queue": """
        allocated() asking capability charged children coming demand(resource) deserved expected
        fifo guarantee held leaving name path priority problem queue stated_share surplus taken()
        unused_guarantee(resource) weight
    """,
    "container": """
        allocates cores memory memory_on(card_memory) number percent position
    """,
    "cluster.nodes": """
        add_column(resource) allocatable changed_at describe(row,node,allocatable,usable) described
        described_at forget(row) free latest names objects present row(name) rows schedulable
        shunned size take(row,request,sign) touch(row) version
    """,
    "cluster.cards": """
        as_charged(row,assignment) closed config copies(pod,ask,rows,empty) dialect_of(row) dialects
        eligible(pod,rows) fitting(pod,ask,rows) fitting_on(pod,ask,row) free_cores free_memory
        grow(nodes,width) hold(row,uuid,memory,cores,slots,sign) listed memory need(ask,rows)
        number_of(dialect) register(row,dialect,cards) room served(pod,rows)
        slice_of(row,column,ask) slots smallest(dialect) speaks take(row,slices,tags,sign) tenants
        totals(open_nodes,free) version
    """,
    "shape.cards": """
        allocates charge(assignment) containers dialect least_charge(smallest_card) plain problem
        segments selector shuns to_allocate(assignment)
    """,
}


@pytest.fixture(scope="module")
def handed():
    world = World()
    world.node(cards=1)
    world.job("j", limits=vgpu(1000))
    cluster = world.run().engine.cluster
    (pod,) = cluster.members.values()
    return {
        "cluster": cluster,
        "pod": pod,
        "group": pod.group,
        "shape": pod.shape,
        "queue": pod.group.queue,
        "container": pod.shape.cards.containers[0],
        "cluster.nodes": cluster.nodes,
        "cluster.cards": cluster.cards,
        "shape.cards": pod.shape.cards,
    }


def is_kept(subject, released):
    """A method may have gained parameters, if they come last and are optional."""
    name, is_method, parameters = released.rstrip(")").partition("(")
    if not hasattr(subject, name) or inspect.ismethod(getattr(subject, name)) != bool(is_method):
        return False
    if not is_method:
        return True
    old = parameters.split(",") if parameters else []
    now = list(inspect.signature(getattr(subject, name)).parameters.values())
    optional = all(each.default is not each.empty for each in now[len(old) :])
    return optional and [each.name for each in now[: len(old)]] == old


@pytest.mark.parametrize("name", RELEASED)
def test_nothing_is_gone_or_changed(handed, name):
    assert [each for each in RELEASED[name].split() if not is_kept(handed[name], each)] == []
