"""Settings for every test."""

from hypothesis import HealthCheck, settings

# They need root or other projects' programs, and each has its own make target.
collect_ignore = ["autoscalers", "frameworks", "node", "operators", "takeover", "tools"]

# A busy machine must not fail a property, and a run must be repeatable.
settings.register_profile(
    "steady", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")
