"""The actions of a scheduling attempt: enqueue, allocate, preempt and reserve."""
