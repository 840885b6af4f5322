"""Queues' GPU quotas and per-user limits, applied to one group's next pods."""

from collections.abc import Callable, Iterator, Sequence

from pyroclast.api.quantity import Amounts
from pyroclast.api.waits import Cause, Wait
from pyroclast.api.wording import is_whole_gpus
from scheduler.engine.gpu_needs import GpuNeeds, Needs, could_allow, tightest
from scheduler.engine.quota import policy_refusals
from scheduler.engine.quota.policy_refusals import Use
from scheduler.engine.quota.ungated import UngatedPods
from scheduler.engine.state import gangs
from scheduler.engine.state.accounts import Account
from scheduler.engine.state.work import PodGroupInfo, PodInfo

Taken = Callable[[Account, str], int]
"""How much of a resource counts against an account."""


class PolicyLimits:
    def __init__(self, gpus: GpuNeeds, ungated: UngatedPods) -> None:
        self.gpus = gpus
        self._ungated = ungated

    def refusals(
        self,
        group: PodGroupInfo,
        more: Amounts,
        *,
        expecting: bool = False,
        placed: Amounts | None = None,
        batch: Sequence[PodInfo] = (),
    ) -> Iterator[Wait]:
        """Each limit that `more` would pass, the user's first. `Quota.over_limit` says the rest."""
        for account in group.accounts:
            for resource, limit in account.limits.items():
                if (added := more.get(resource)) is None:
                    continue
                taken = account.taken(resource, expecting=expecting)
                taken += self._ungated.kept(account, resource, group, batch)
                if taken + added > limit:
                    tried = placed.get(resource, 0) if placed else 0
                    further = group.ready > len(batch if placed else ()) and gangs.is_ready(
                        group, without=batch if placed else ()
                    )
                    own = 0 if further else group.charge.get(resource, 0) - tried
                    use = Use(account.queue.name, resource, limit, taken - tried - own)
                    yield policy_refusals.over_limit(
                        use,
                        added + tried + own,
                        user=bool(account.user),
                        further=further,
                        by_choice=placed is not None and is_whole_gpus(resource),
                    )

    def over_all_models(
        self, group: PodGroupInfo, batch: Sequence[PodInfo], *, expecting: bool
    ) -> Wait | None:
        """For pods that accept several models, if all of those together have too little left."""
        if not (group.gpu_models and (needs := self.gpus.of_batch(group, batch))):
            return None

        def now(account: Account, resource: str) -> int:
            return account.taken(resource, expecting=expecting)

        if could_allow(left_of(group, now), needs):
            return None
        further = gangs.is_ready(group)

        def at_best(_: Account, resource: str) -> int:
            return 0 if further else group.charge.get(resource, 0)

        never = not could_allow(left_of(group, at_best), needs)
        return self._short_of_models(group, needs, at_best if never else now, never=never)

    def likely_models(self, group: PodGroupInfo, *, expecting: bool) -> Amounts:
        """What a group without pods will count against models' quotas, unless it need not."""
        left = left_of(
            group, lambda account, resource: account.taken(resource, expecting=expecting)
        )
        likely: Amounts = {}
        for need, count in self.gpus.of_batch(group, ()):
            pieces = count * need.pieces
            limits = [tightest(option, left) for option in need.options]
            for option, limit in zip(need.options, limits, strict=True):
                if limit and None not in limits:
                    most = max(0, left[limit]) // max(1, option.each)
                    pieces -= (taken := min(pieces, most))
                    for resource in left.keys() & option.resources[1:]:
                        left[resource] -= taken * option.each
                        likely[resource] = likely.get(resource, 0) + taken * option.each
        return likely

    def _short_of_models(
        self, group: PodGroupInfo, needs: Needs, taken: Taken, *, never: bool
    ) -> Wait | None:
        """The remedy is the least rise of one quota that would do. A zero is raised last."""
        left = left_of(group, taken)
        limits = (tightest(option, left) for need, _ in needs for option in need.options)
        uses = []
        for resource in filter(None, dict.fromkeys(limits)):
            account = tightest_account(group, resource, taken)
            limit = account.limits[resource]
            uses.append(Use(account.queue.name, resource, limit, limit - left[resource]))
        if not uses:
            return None
        most = sum(count * max(o.whole_pod for o in need.options) for need, count in needs)

        def enough(resource: str) -> int | None:
            """How much of it would have to be left."""
            low, high = max(0, left[resource]), most
            if not could_allow(left | {resource: high}, needs):
                return None
            while low + 1 < high:
                middle = (low + high) // 2
                allowed = could_allow(left | {resource: middle}, needs)
                low, high = (low, middle) if allowed else (middle, high)
            return high

        wanted = {use: enough(use.resource) for use in uses}

        def rise(use: Use) -> int:
            return (wanted[use] or most) - left[use.resource]

        uses.sort(key=lambda use: (rise(use) <= 0, wanted[use] is None, not use.limit, rise(use)))
        least = sum(count * min(need.least.values(), default=0) for need, count in needs)
        return policy_refusals.over_models(tuple(uses), least, wanted[uses[0]] or most, never=never)


def left_of(group: PodGroupInfo, taken: Taken) -> Amounts:
    """For each limit on the group's GPUs, the least that one of its accounts has left."""
    left: Amounts = {}
    for account in group.accounts:
        for resource, limit in account.limits.items():
            if is_whole_gpus(resource):
                value = limit - taken(account, resource)
                left[resource] = min(value, left.get(resource, value))
    return left


def tightest_account(group: PodGroupInfo, resource: str, taken: Taken) -> Account:
    limiting = (each for each in group.accounts if resource in each.limits)
    return min(limiting, key=lambda each: each.limits[resource] - taken(each, resource))


def refusing_account(group: PodGroupInfo, refusal: Wait) -> Account | None:
    by_user = refusal.cause in (Cause.USER_LIMIT, Cause.OVER_USER_LIMIT)
    found = (each for each in group.accounts if each.queue.name == refusal.queue)
    return next((each for each in found if bool(each.user) == by_user), None)
