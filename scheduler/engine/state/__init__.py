"""What the engine knows: nodes, pods, PodGroups and queues, with the journal, timers and events."""
