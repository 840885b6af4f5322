"""The floor that every Pyroclast process stands on: typed objects, a cluster client, plumbing."""

__version__ = "0.1.0"
