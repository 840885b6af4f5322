"""Simulated nodes: kubelet and the vGPU device plugins, without containers or GPUs."""
