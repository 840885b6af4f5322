"""From manifests, snapshots and CSV traces to a `Scenario`: what to simulate."""
