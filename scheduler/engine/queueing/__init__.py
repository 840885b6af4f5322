"""Which PodGroup is tried next, and which unschedulable ones an event can help."""
