"""The node itself: the control groups and interfaces of its pods."""
