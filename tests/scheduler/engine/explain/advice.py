"""Does to a `FullCluster` exactly what a remedy says. It reads the data, and never the words."""

from dataclasses import replace

from pyroclast.api.cordons import CORDONED_GPUS, QUARANTINED
from pyroclast.api.core import NODES
from pyroclast.api.maintenance import schedule_of
from pyroclast.api.podgroup import POD_GROUPS
from pyroclast.api.policy import GPU_QUOTA, PER_USER
from pyroclast.api.remedies import Action
from pyroclast.api.wording import ONE_GPU, RUNNING_JOBS, is_whole_gpus
from scheduler.plugins.nodegroup import NODE_GROUP
from tests.scheduler.engine.explain.full_clusters import CORDON, NOT_READY, SPECIAL


def is_service(pod):
    return pod.spec.restart_policy == "Always"


class Follower:
    """The owner of one waiting job, with an administrator who does as asked."""

    def __init__(self, cluster, name):
        self.cluster, self.world, self.name = cluster, cluster.world, name
        self._had = self._pods_started()

    @property
    def spec(self):
        return self.cluster.specs[self.name]

    def started(self):
        return self._pods_started() > self._had

    def do(self, remedy):
        """Returns False for a remedy that promises nothing by itself, or that has no figure."""
        if change := self._changed_spec(remedy):
            self.cluster.withdraw(f"default/{self.name}")
            self.world.run(3)
            self.name, self._had = self.cluster.submit(change), 0
        elif handler := getattr(self, f"_{remedy.action.name.lower()}", None):
            handler(remedy)
        else:
            assert remedy.action in _VAGUE, remedy
            return False
        self.world.run(15)
        return True

    def let_work_end(self):
        """End all running work but services. Returns whether there was any."""
        pods = [pod for pod in self.cluster.running() if not is_service(pod)]
        for pod in pods:
            self.world.end(pod)
        for key in {pod.group_key for pod in pods if pod.metadata.namespace != "default"}:
            self.cluster.withdraw(key)
        self.world.run(12 if pods else 700)
        return bool(pods) or self._let_maintenance_end()

    def _let_maintenance_end(self):
        world = self.world
        schedules = (schedule_of(node, world.now) for node in world.objects[NODES].values())
        if end := min((window.end for each in schedules for window in each.windows), default=0):
            world.run(end - world.now + 12)
        return bool(end)

    def _pods_started(self):
        return sum(bool(pod.spec.node_name) for pod in self.world.pods(self.name))

    def _changed_spec(self, remedy):
        spec, resource, amount = self.spec, remedy.resource, remedy.amount
        match remedy.action:
            case Action.ASK_LESS_PER_POD if resource == "cpu":
                return replace(spec, cpu=amount)
            case Action.ASK_LESS_PER_POD | Action.ASK_LESS_PER_GPU:
                return replace(spec, limits=spec.limits | {resource: amount})
            case Action.ASK_LESS:
                return self._in_all(resource, amount)
            case Action.END_BEFORE_MAINTENANCE:
                return replace(spec, estimate=int(remedy.until - self.world.now) // 2)
            case Action.DROP_RESOURCE:
                return replace(spec, limits={})
            case Action.FEWER_PODS:
                return replace(spec, minimum=amount)
            case Action.LOOSEN_SELECTOR:
                return replace(spec, zone="")
            case Action.LOOSEN_GPU_SELECTOR:
                return replace(spec, model="")
            case Action.LOOSEN_CONSTRAINTS:
                return replace(spec, apart=False)
        return None

    def _in_all(self, resource, amount):
        spec = self.spec
        pods = spec.minimum or spec.replicas
        if resource in ("cpu", "requests.cpu"):
            return replace(spec, cpu=(amount - spec.launcher) // pods)
        if resource == "pods":
            return replace(spec, replicas=amount, launcher=0)
        number = next(name for name in spec.limits if name.endswith(("-number", "/gpu")))
        limits = spec.limits | {number: 1}
        if is_whole_gpus(resource):
            return replace(spec, limits=limits if amount >= ONE_GPU else {}, replicas=1)
        each = amount if resource == number else amount // pods
        return replace(
            spec, limits=limits | {resource: each}, replicas=1 if each == amount else pods
        )

    def _remove_taint(self, remedy, taint):
        for name in (each.name for each in remedy.objects if each.kind == "Node"):
            taints = self.world.objects[NODES][name].spec.taints
            assert taint in taints, (remedy, taints)
            self.cluster.set_taints(name, [each for each in taints if each != taint])

    def _uncordon(self, remedy):
        self._remove_taint(remedy, CORDON)

    def _uncordon_gpus(self, remedy):
        for gpu in remedy.objects:
            assert (
                self.world.objects[NODES][gpu.node].metadata.annotations[CORDONED_GPUS] == gpu.name
            )
            self.world.annotate_node(gpu.node, {CORDONED_GPUS: ""})

    def _release_nodes(self, remedy):
        for node in remedy.objects:
            self.world.annotate_node(node.name, {QUARANTINED: ""})

    def _cancel_maintenance(self, remedy):
        for node in remedy.objects:
            self.world.maintain(node.name)

    def _repair_nodes(self, remedy):
        self._remove_taint(remedy, NOT_READY)

    def _tolerate(self, remedy):
        assert [each.name for each in remedy.objects if each.kind == "Taint"] == ["special=yes"]
        self._remove_taint(remedy, SPECIAL)

    def _add_nodes(self, _):
        spec = self.spec
        for group in self.cluster.queues[spec.queue]["groups"] * (spec.replicas + 1):
            self.cluster.add_node(16, 4, spec.model or "H100", spec.zone or group, group)

    _add_larger_nodes = _add_nodes

    def _allow_node_groups(self, remedy):
        nodes = (self.world.objects[NODES][each.name] for each in remedy.objects)
        groups = self.cluster.queues[self.spec.queue]["groups"]
        groups += {node.metadata.labels[NODE_GROUP] for node in nodes} - set(groups)
        self.cluster.put_queue(self.spec.queue)

    def _raise_capability(self, remedy):
        (queue,) = remedy.objects
        self.cluster.queues[queue.name]["limits"][remedy.resource] = remedy.amount
        self.cluster.put_queue(queue.name)

    def _raise_gpu_quota(self, remedy, key=GPU_QUOTA):
        (queue,), resource = remedy.objects, remedy.resource
        name, unit = {"cpu": ("cpu", 1000), RUNNING_JOBS: ("running", 1)}.get(
            resource, (resource.partition(": ")[2] or "gpus", ONE_GPU)
        )
        limits = self.cluster.queues[queue.name][key]
        assert remedy.amount / unit > limits[name]
        limits[name] = remedy.amount / unit if unit > 1 else remedy.amount
        self.cluster.put_queue(queue.name)

    def _raise_user_limit(self, remedy):
        self._raise_gpu_quota(remedy, PER_USER)

    def _raise_node_group_limit(self, remedy):
        group, queue = remedy.objects
        self.cluster.queues[queue.name]["group limits"][group.name] = remedy.amount
        self.cluster.put_queue(queue.name)

    def _raise_resource_quota(self, remedy):
        self.world.hard = remedy.amount

    def _remove_services(self, remedy):
        for ref in remedy.objects:
            pods = (pod for pod in self.world.pods() if not (pod.finished or pod.terminating))
            found = [pod for pod in pods if self._is(pod, ref)]
            assert ref.name == "" or len(found) == 1, (ref, len(found))
            for pod in filter(is_service, found):
                self.cluster.withdraw(pod.group_key)

    def _move_work(self, remedy):
        for pod in self.cluster.running():
            if any(self._is(pod, ref) for ref in remedy.objects):
                self.cluster.withdraw(pod.group_key)

    def _remove_ahead(self, remedy):
        ref = remedy.objects[0]
        if ref.name:
            for each in remedy.objects:
                pod = self.world.get(each.name) if each.kind == "Pod" else None
                self.cluster.withdraw(pod.group_key if pod else f"default/{each.name}")
            return
        started = {pod.group_key for pod in self.cluster.running()}
        groups = self.world.objects[POD_GROUPS].values()
        theirs = (g.key for g in groups if g.queue == ref.queue and "secret" in g.key)
        self.cluster.withdraw(next(key for key in theirs if key not in started))

    def _wait_until(self, remedy):
        self.world.run(remedy.until - self.world.now)

    def _is(self, pod, ref):
        """The owners of a nameless pod can tell which is meant only by its node or its queue."""
        if ref.node not in ("", pod.spec.node_name):
            return False
        if ref.name:
            own = pod.metadata.name if ref.kind == "Pod" else pod.group_key.partition("/")[2]
            return own == ref.name
        queue = self.world.objects[POD_GROUPS][pod.group_key].queue
        return pod.metadata.namespace != "default" and ref.queue in ("", queue)


_VAGUE = (Action.USE_QUEUE, Action.RAISE_PRIORITY, Action.DECLARE_RUN_TIME)
