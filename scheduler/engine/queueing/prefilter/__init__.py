"""Which unschedulable groups are worth a scheduling attempt, judged for all of them at once.

Every test here is a necessary condition. It may let through a group that then fails, which costs
one attempt. It must never hold back a group that would succeed.
"""
