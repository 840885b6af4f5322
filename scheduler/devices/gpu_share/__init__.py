"""gpu-share and gpu-number: the GPUs of the device plugin volcano-sh/devices."""
