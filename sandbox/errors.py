"""How the sandbox fails."""


class SandboxError(Exception):
    """The sandbox could not do what was asked. Its text is fit to show a user."""
