"""The faults. Each is a generator that yields how long to wait, so that several can overlap.

A fault undoes itself before it ends, and returns whether it touched anything.
"""

import contextlib
import signal
import time
from functools import partial

from pyroclast.api.cordons import QUARANTINED_GPUS
from pyroclast.api.core import NODES, Node
from pyroclast.api.maintenance import MAINTENANCE, Window
from pyroclast.api.meta import parse
from pyroclast.kube.errors import KubeError, NotFoundError
from sandbox.nodes import builder, keys
from tests.faults import configuration, layout, plugin, workload
from tests.faults import world as w
from tests.faults.proxy import LOSE_REPLY, Delay, Trap
from tests.faults.rig import expire_lease

_TRAP_PATIENCE = 10


def insist(action):
    while True:
        try:
            return action()
        except KubeError:
            yield 0.2


def _until(reached):
    deadline = time.monotonic() + _TRAP_PATIENCE
    while not reached() and time.monotonic() < deadline:
        yield 0.2


class Faults:
    def __init__(self, rig, world):
        self._rig = rig
        self._world = world
        self._client = rig.client
        self._elected = rig.elected
        self._busy = set()
        self._shard_of = dict(layout.HOME_SHARD)
        self.kinds = {
            "kill scheduler": (4, partial(self._kill, "scheduler")),
            "kill controllers": (4, partial(self._kill, "controllers")),
            "kill admission": (2, partial(self._kill, "admission")),
            "freeze leader": (2, self._freeze),
            "late write": (3, self._late_write),
            "restart API server": (1, self._restart_api_server),
            "restart etcd": (1, self._restart_etcd),
            "compact history": (3, self._compact),
            "stall watches": (6, self._stall),
            "cut watches": (4, self._cut),
            "409": (6, partial(self._trap, [409])),
            "429": (4, partial(self._trap, [429])),
            "5xx": (6, partial(self._trap, [500, 502, 503, 504])),
            "lose reply": (9, partial(self._trap, [LOSE_REPLY])),
            "outage": (2, self._outage),
            "remove node": (3, self._remove_node),
            "remove card": (3, self._remove_card),
            "quarantine card": (2, self._quarantine_card),
            "maintenance": (2, self._maintain),
            "withhold acknowledgements": (4, self._withhold),
            "reload configuration": (4, self._reload),
            "break configuration": (3, self._break_configuration),
            "plugin exception": (6, self._raise_in_plugin),
        }
        """By name: how often it comes, and the fault, which takes its own `Random`."""
        if layout.SECOND in rig.schedulers:
            self.kinds["kill second scheduler"] = 3, partial(self._kill, layout.SECOND)
            self.kinds["lend node to other shard"] = 5, self._lend_node

    def _alone(self, target, steps):
        """Run `steps` when no other fault has `target`, as each would undo the other."""
        while target in self._busy:
            yield 0.1
        self._busy.add(target)
        yield from steps
        self._busy.remove(target)
        return True

    def _kill(self, component, random):
        """Only some kills wait out the lease, or there would be little work left to disturb."""

        def steps():
            victim = self._rig.working(component)
            victim.stop()
            if component in self._elected and random.random() < 0.75:
                with contextlib.suppress(KubeError):
                    expire_lease(self._client, component, victim)
            elif component in self._elected:
                yield self._rig.lease
            yield 3

        return self._alone(component, steps())

    def _freeze(self, random):
        component = random.choice(self._elected)

        def steps():
            leader = self._rig.working(component)
            leader.signal(signal.SIGSTOP)
            yield max(1, self._rig.lease + random.uniform(-2, 3))
            leader.signal(signal.SIGCONT)

        return self._alone(component, steps())

    def _late_write(self, random):
        """Hold a write up until its sender is dead and a successor is at work."""
        component = random.choice(self._elected)
        line = self._rig.lines[component]
        binds_only = component != "controllers" and random.random() < 0.7
        delay = Delay("/binding" if binds_only else "")

        def steps():
            line.delays.append(delay)
            yield from _until(lambda: delay.sender)
            line.delays.remove(delay)
            if delay.sender and self._rig.lease:
                victim = self._rig.replicas[delay.sender]
                victim.stop()
                with contextlib.suppress(KubeError):
                    expire_lease(self._client, component, victim)
                known = len(self._rig.proxy.writes)
                yield from _until(lambda: self._rig.has_written(component, since=known))
            yield random.uniform(0, 1)
            delay.over = True

        yield from self._alone(component, steps())
        return bool(delay.sender)

    def _restart_api_server(self, _):
        return self._alone("control plane", self._restart(self._rig.restart_api_server))

    def _restart_etcd(self, _):
        return self._alone("control plane", self._restart(self._rig.restart_etcd))

    def _restart(self, restart):
        restart()
        yield 1
        yield from insist(partial(self._client.get, NODES, "", "cpu"))

    def _compact(self, random):
        component = random.choice(self._elected)
        line = self._rig.lines[component]

        def steps():
            line.stalled = ""
            self._rig.proxy.cut(line)
            yield random.uniform(1, 3)
            while not self._rig.recorder.compact():
                yield 0.2
            line.stalled = None

        return self._alone(f"watches of {component}", steps())

    def _stall(self, random):
        """Stalling one kind alone shows a process some changes before their causes."""
        component = random.choice(self._elected)
        line = self._rig.lines[component]

        def steps():
            line.stalled = random.choice(["", "/pods", "/pods", "/podgroups", "/jobs", "/nodes"])
            if not any(map(line.stalls, list(line.watches.values()))):
                line.stalled = ""
            yield random.uniform(1, 4)
            if random.random() < 0.3:
                self._rig.proxy.cut(line)
            line.stalled = None

        return self._alone(f"watches of {component}", steps())

    def _cut(self, random):
        line = self._rig.lines[random.choice(self._elected)]
        while not self._rig.proxy.cut(line):
            yield 0.2
        return True

    def _trap(self, statuses, random):
        status, component = (
            random.choice(statuses),
            random.choice([*self._elected * 4, "admission"]),
        )
        trap = Trap(status, left=random.randint(1, 6))
        if component != "admission" and random.random() < 0.3:
            trap.methods = (random.choice(trap.methods),)
        elif status > 409:
            trap.methods += ("GET",)
        traps = self._rig.lines[component].traps
        traps.append(trap)
        yield from _until(lambda: not trap.left)
        traps.remove(trap)
        return trap.sprung > 0

    def _outage(self, random):
        component = random.choice(self._elected)
        line = self._rig.lines[component]

        def steps():
            line.down = True
            self._rig.proxy.cut(line)
            yield random.uniform(0.5, self._rig.lease + 1)
            line.down = False

        return self._alone(component, steps())

    def _remove_node(self, random):
        """Its pods are removed as Kubernetes' pod collector would, only sooner."""
        name = random.choice(list(layout.NODE_OPTIONS))

        def steps():
            node = yield from insist(partial(self._client.get, NODES, "", name))
            yield from insist(partial(self._client.delete, NODES, node))
            yield random.uniform(0.5, 2)
            while stranded := [pod for pod in self._world.holders() if w.node_of(pod) == name]:
                for pod in stranded:
                    with contextlib.suppress(KubeError):
                        workload.evict(self._client, pod, "DeletionByPodGC", grace=0)
                yield 0.5
            yield random.uniform(0.5, 2)
            yield from insist(partial(layout.register_node, self._client, name))

        return self._alone(name, steps())

    def _remove_card(self, random):
        name = random.choice(layout.CARD_NODES)
        options = layout.NODE_OPTIONS[name]
        damage = random.choice([{"cards": options["cards"] - 1}, {"unhealthy": [0]}])
        before, after = (
            builder.node(name, **each)["metadata"]["annotations"]
            for each in (options, options | damage)
        )
        return self._alone(name, self._annotated(name, after, random.uniform(1, 5), before))

    def _quarantine_card(self, random):
        name = random.choice(layout.CARD_NODES)
        during, after = ({QUARANTINED_GPUS: text} for text in (builder.card_id(name, 0), None))
        return self._alone(name, self._annotated(name, during, random.uniform(1, 3), after))

    def _maintain(self, random):
        """Nothing undoes it: the node must come back by itself."""
        name = random.choice(layout.CARD_NODES)

        def steps():
            start = int(time.time()) + random.randint(0, 1)
            window = Window(start, start + random.randint(1, 3))
            yield from insist(partial(self._annotate, name, {MAINTENANCE: str(window)}))

        return self._alone(name, steps())

    def _withhold(self, random):
        name, seconds = random.choice(layout.CARD_NODES), random.uniform(1, 8)
        steps = self._annotated(name, {keys.PAUSED: "true"}, seconds, {keys.PAUSED: None})
        return self._alone(name, steps)

    def _reload(self, random):
        return self._alone("configuration", self._offer_next_version(random))

    def _offer_next_version(self, random):
        files = self._rig.configuration
        text = files.next_version(random.choice(configuration.VARIANTS))
        yield from insist(partial(files.offer, text))
        yield 1

    def _break_configuration(self, random):
        """It stays broken for long enough that a scheduler may be killed, and start on it."""
        files = self._rig.configuration

        def steps():
            text = random.choice(configuration.DAMAGE)(files.next_version())
            yield from insist(partial(files.offer, text, broken=True))
            yield random.uniform(2, 8)
            yield from self._offer_next_version(random)

        return self._alone("configuration", steps())

    def _raise_in_plugin(self, random):
        methods, times = random.sample(plugin.METHODS, 3), random.randint(1, 3)
        folder, serial = self._rig.configuration.orders, random.getrandbits(32)
        orders = [folder / f"{method}-{serial}-{n}" for method in methods for n in range(times)]
        for order in orders:
            order.touch()
        yield from _until(lambda: sum(not order.exists() for order in orders) > times)
        obeyed = not all(order.exists() for order in orders)
        for order in orders:
            order.unlink(missing_ok=True)
        return obeyed

    def _lend_node(self, random):
        name = random.choice(layout.LENDABLE_NODES)
        home = layout.HOME_SHARD[name]
        (other,) = set(self._rig.schedulers) - {home}

        def steps():
            for shard, seconds in ((other, random.uniform(2, 16)), (home, 0)):
                self._shard_of[name] = shard
                yield from insist(partial(layout.assign_nodes, self._client, self._shard_of))
                yield seconds

        return self._alone(f"shard of {name}", steps())

    def _annotated(self, name, during, seconds, afterwards):
        yield from insist(partial(self._annotate, name, during))
        yield seconds
        yield from insist(partial(self._annotate, name, afterwards))

    def _annotate(self, name, annotations):
        if (node := self._world.get("Node", name)) is None:
            raise NotFoundError(404, "NotFound", "the history has yet to show the node", {})
        self._client.patch(NODES, parse(node, Node), {"metadata": {"annotations": annotations}})
