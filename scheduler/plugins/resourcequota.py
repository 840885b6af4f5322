"""Accepted for Volcano's sake: admission checks ResourceQuotas whether or not this is listed."""

from scheduler.engine.protocols import Plugin


class NamespaceQuota(Plugin):
    """Pending pods use a ResourceQuota, so the check cannot safely be turned off."""
