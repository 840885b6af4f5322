"""The addresses inside the real node's network namespace."""

BRIDGE = "pods0"
NODE_ADDRESS = "10.88.0.1"
"""The address of the node's bridge. Pods find the API server and cluster DNS here."""
POD_RANGE = "10.88.0.0/16"
API_SERVICE_ADDRESS = "10.96.0.1"
