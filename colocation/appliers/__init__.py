"""Each carries out one part of the plan, and none waits for another."""
