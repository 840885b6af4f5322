"""Lets a server of the cluster's own filter and score nodes, and vote on groups and victims."""

from collections.abc import Iterable

from scheduler.config.arguments import Arguments
from scheduler.engine.protocols import Plugin
from scheduler.engine.state.cluster import Cluster
from scheduler.plugins.extender.bodies import Bodies
from scheduler.plugins.extender.connection import Connection
from scheduler.plugins.extender.evictions import Evictions
from scheduler.plugins.extender.node_votes import NodeVotes
from scheduler.plugins.extender.placements import Placements
from scheduler.plugins.extender.settings import read_settings


class Extender(Plugin):
    """Asks an HTTP server of your own to filter and score nodes, and to approve jobs and evictions.

    Arguments:
        extender.urlPrefix: The server's URL. It may include a user and password.
        extender.<verb>Verb: The path of a verb under that URL. A verb without a path is not called.
        extender.managedResources: If set, the server is asked only about pods that request one of
            these.
        extender.httpTimeout: The time limit for one call.
        extender.ignorable: Whether pods are scheduled even when a call fails.
    """

    def __init__(self, cluster: Cluster, arguments: Arguments) -> None:
        super().__init__(cluster, arguments)
        self._settings = read_settings(arguments)

    def parts(self) -> Iterable[object]:
        cluster, settings = self.cluster, self._settings
        if not settings.paths:
            return ()
        bodies = Bodies(cluster)
        connection = Connection(cluster, settings, bodies)
        shared = cluster, settings, connection, bodies
        nodes = NodeVotes(*shared)
        placements = Placements(*shared, nodes)
        return connection, nodes, placements, Evictions(*shared, nodes, placements.deallocate)
