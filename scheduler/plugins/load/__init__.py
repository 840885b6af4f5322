"""The nodes' measured load, for the plugins that go by it and not by requests."""
