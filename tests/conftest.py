"""Settings for every test."""

from hypothesis import HealthCheck, settings

collect_ignore = ["node"]  # they need root, and run only when named: `make test-node`

# A busy machine must not fail a property, and a run must be repeatable.
settings.register_profile(
    "steady", deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")
