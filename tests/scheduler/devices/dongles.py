"""A second kind of device, as another package would write it: licence dongles, one pod to each.

A node lists its dongles in an annotation and offers no such resource, so only this kind knows
where they are.
"""

from collections import Counter, defaultdict

import numpy as np

from scheduler.devices.kind import Misfit, Parsed, UnreadableAssignmentError
from scheduler.engine.protocols import Plugin

DONGLE = "example.com/dongle"
LISTED = "example.com/dongles-on-node"
GIVEN = "example.com/dongles-given"


class DonglePlugin(Plugin):
    def parts(self):
        return [Dongles()]


class DongleSlots:
    def __init__(self, kind):
        self._kind = kind

    def state(self, rows, *, empty=False):
        return self._kind.counts(empty=empty)[rows, None].astype(float)

    def give_back(self, state, row, device, usage):
        state[0] += usage[0]

    def suitable_nodes(self, request):
        return self._kind.counts(empty=True) >= request

    def need(self, request):
        return (request,)

    def slots(self, state, needs):
        return np.maximum(state, 0) // needs.T


class Dongles:
    """A request is a number of dongles, and an assignment is their ids."""

    handshake = None

    def __init__(self):
        self.slots = DongleSlots(self)
        self.users = Counter()
        self._rows = 0
        self._listed = defaultdict(tuple)
        self._faults = Counter()
        self._taken = {}

    def counts(self, *, empty):
        ids = self._listed.__getitem__ if empty else self._free
        return np.array([len(ids(row)) for row in range(self._rows)], np.int64)

    def _free(self, row):
        return [each for each in self._listed[row] if self.users[row, each] <= 0]

    def grow(self, rows):
        self._rows = rows

    def node_key(self, node):
        return node.metadata.annotations.get(LISTED, "")

    def update_node(self, row, node, offered, warn):
        old, self._listed[row] = (
            self._listed[row],
            tuple(self.node_key(node).split() if node else ()),
        )
        return old != self._listed[row]

    def devices_on(self, row):
        return dict.fromkeys(self._listed[row], True)

    def suspend(self, row, change):
        self._faults[row] += change

    def pod_key(self, pod):
        return None

    def parse(self, pod, resources):
        return Parsed(resources[DONGLE], not_on_nodes=(DONGLE,)) if resources.get(DONGLE) else None

    def note_pod(self, member):
        pass

    def read_assignment(self, pod, request, row):
        if GIVEN not in pod.metadata.annotations:
            raise UnreadableAssignmentError("It does not say which dongles it has.")
        return tuple(pod.metadata.annotations[GIVEN].split())

    def reread(self, row, assignment):
        return assignment

    def check(self, request, rows):
        working = np.array([not self._faults[row] for row in range(self._rows)], np.bool_)
        yield "with dongles out of use", working[rows], True
        yield "with too few free dongles", self.counts(empty=False)[rows] >= request, False

    def fits(self, request, row):
        return len(self._free(row)) >= request and not self._faults[row]

    def copies(self, request, *, empty):
        return self.counts(empty=empty) // request

    def takes_one_device(self, request):
        return request == 1

    def assign(self, shape, request, row, limit):
        return [tuple(self._free(row)[:request])] if self.fits(request, row) else []

    def take(self, member, row, assignment):
        self._taken[member.uid] = assignment
        self.users.update((row, each) for each in assignment)

    def assignment_of(self, member):
        return self._taken.get(member.uid)

    def give_back(self, member, row):
        self.users.subtract((row, each) for each in self._taken.pop(member.uid, ()))

    def usage(self, assignment):
        return [(each, (1,)) for each in assignment]

    def reserve(self, row, device, usage, sign):
        self.users[row, device] += usage[0] * sign

    def may_restore(self, row, assignment):
        return True

    def offered(self, rows, *, free):
        listed = self.counts(empty=True)[rows].any()
        return {DONGLE: self.counts(empty=not free)[rows]} if listed else {}

    def amounts(self, usage):
        return {DONGLE: usage[0]}

    def charge(self, request, assignment):
        return {DONGLE: len(assignment)}

    def least_charge(self, request):
        return {DONGLE: request}

    def least_minimum(self, minimum, pods):
        return minimum

    def count(self, minimum):
        return 0

    def minimum_key(self):
        return None

    def before_bind(self, pod, request, assignment, node, now):
        return {GIVEN: " ".join(assignment)}, ()

    def too_large(self, request, nodes):
        most = int(self.counts(empty=True)[nodes].max())
        misfit = Misfit(
            f"{request} dongles on one node", f"the most is {most}", DONGLE, request - most
        )
        return misfit if request > most else None

    def shortage(self, request, nodes, pods):
        free = int(self.counts(empty=False)[nodes].sum())
        misfit = Misfit(
            f"{request * pods} dongles", f"{free} are free", DONGLE, request * pods - free
        )
        return misfit if misfit.short_by > 0 else None

    def fragmentation(self, request, nodes):
        return Misfit(f"{request} dongles on one node", "no node has that many free")
