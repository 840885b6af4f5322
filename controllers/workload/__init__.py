"""PodGroups for pods that name none: bare pods, Deployments, StatefulSets and the like."""
