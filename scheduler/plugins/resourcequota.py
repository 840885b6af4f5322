"""Does nothing, and exists for Volcano's configurations. ResourceQuotas are always checked."""

from scheduler.engine.protocols import Plugin


class NamespaceQuota(Plugin):
    """Has no effect.

    Pending pods use up a ResourceQuota, so the scheduler always checks that a whole gang fits every
    ResourceQuota that has no scopes.
    """
