"""Shows a queue's policy: each setting with its use, the largest users, and any warnings."""

import contextlib
from collections.abc import Iterable

from cli.common import Cluster, say, warn
from cli.output import print_table, readable
from pyroclast.api import names
from pyroclast.api.core import CONFIG_MAPS
from pyroclast.api.name_lists import NameListError, read_names
from pyroclast.api.policy_rows import Row, figure, own_rows, rows_in_force
from pyroclast.api.queue import QUEUES, Queue
from pyroclast.api.scheduler_state import USERS, config_map_name, decode_records
from pyroclast.client import objects
from pyroclast.kube.errors import ApiError

_MOST_USERS = 20
_MOST_NAMES = 3


def describe(cluster: Cluster, name: str) -> None:
    """Prints nothing for a queue that has no policy."""
    queues = _path(cluster, name)
    if rows := rows_in_force(queues, name):
        say()
        print_table(["Setting", "Limit", "In use", "Set on"], map(_cells, rows))
    if limited := [row for row in rows if row.setting == "per-user"]:
        _show_users(cluster, limited)


def _path(cluster: Cluster, name: str) -> dict[str, Queue]:
    """All queues or, for somebody who may only get that one, the queue alone."""
    try:
        found = objects.fetch_all(cluster, QUEUES)
    except ApiError:
        found = [objects.fetch(cluster, QUEUES, "", name)]
    return {queue.key: queue for queue in readable(found, Queue)}


def _cells(row: Row) -> list[str]:
    used = f"{row.used} (largest user)" if row.setting == "per-user" else row.used
    return [f"{row.setting} {row.of}".strip(), row.limit, used or "-", row.queue]


def _show_users(cluster: Cluster, rows: list[Row]) -> None:
    """Only those who may read the scheduler's state see other people's names."""
    users = {}
    with contextlib.suppress(ApiError):
        state = config_map_name(names.SCHEDULER_NAME)
        users = USERS.read(
            decode_records(cluster.client.get(CONFIG_MAPS, names.SYSTEM_NAMESPACE, state))
        )
    for queue in dict.fromkeys(row.queue for row in rows if users.get(row.queue)):
        keys = [row.of for row in rows if row.queue == queue]
        ranked = sorted(users[queue].items(), key=lambda u: [-u[1].get(key, 0) for key in keys])
        say()
        print_table(
            [f"User in {queue}", *keys],
            (
                [user, *(figure(key, has.get(key, 0)) for key in keys)]
                for user, has in ranked[:_MOST_USERS]
            ),
        )


def brief(queues: dict[str, Queue], queue: Queue) -> str:
    """The queue's own settings in one cell. A long list of members is cut."""
    rows = (
        _cut(row) if row.setting.startswith("allow-") else row for row in own_rows(queues, queue)
    )
    return ",".join(row.brief for row in rows)


def _cut(row: Row) -> Row:
    listed = [row.limit]
    with contextlib.suppress(NameListError):
        listed = read_names(row.limit)
    more = [f"{len(listed) - _MOST_NAMES}more"] if len(listed) > _MOST_NAMES else []
    return row._replace(limit="+".join(listed[:_MOST_NAMES] + more))


def warn_of(queues: Iterable[Queue]) -> None:
    for queue in queues:
        for warning in queue.status.warnings:
            warn(f"queue {queue.key}: {warning}")
