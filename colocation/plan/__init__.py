"""What the agent should do, worked out with no I/O."""
