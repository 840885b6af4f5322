"""Shows a node autoscaler what the engine wants it to see."""
