"""How a simulation fails."""


class InputError(ValueError):
    """Input that cannot be simulated. The text says where, and is fit to show a user."""


class RefusedError(Exception):
    """An object that a cluster would not store, and why."""
