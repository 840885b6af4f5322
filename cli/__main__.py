"""`python -m cli` is `pyroclast`."""

import sys

from cli.main import pyroclast

sys.exit(pyroclast())
