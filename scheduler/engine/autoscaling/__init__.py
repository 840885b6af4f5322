"""What a node autoscaler is shown of the backlog, and which nodes it must not remove."""
