"""A full cluster with a long, varied backlog: `in_engine` alone, and `on_sandbox` live."""
