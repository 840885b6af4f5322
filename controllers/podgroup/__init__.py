"""PodGroup phases and counts, from their pods and the scheduler's verdicts."""
