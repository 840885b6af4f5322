"""Does nothing, and exists for Volcano's configurations. ResourceQuotas are always checked."""

from scheduler.engine.protocols import Plugin


class NamespaceQuota(Plugin):
    """Pending pods use a ResourceQuota, so the check cannot safely be turned off."""
