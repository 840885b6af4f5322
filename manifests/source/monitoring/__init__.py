"""Prometheus, its alert rules and the Grafana dashboard."""
