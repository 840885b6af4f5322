"""`python -m cli` is `pyroclast`."""

from cli.main import pyroclast

pyroclast()
