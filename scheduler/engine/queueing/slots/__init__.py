"""How many pods of each waiting shape the cluster has free resources for."""
