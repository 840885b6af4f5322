"""What a long-running process needs: logs, probes, metrics, leadership and a clean exit."""
