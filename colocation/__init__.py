"""The node agent that runs offline work on what online services leave idle."""
