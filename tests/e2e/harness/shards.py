"""Pieces of the sharding controller's configuration."""


def entry(name, *policies, **older):
    return {"name": name, "policies": list(policies), **older}


def rate(least, most):
    return {"name": "allocation-rate", "arguments": {"minCPUUtil": least, "maxCPUUtil": most}}


def limit(most, **more):
    return {"name": "node-limit", "arguments": {"maxNodes": most, **more}}
