"""Ascend vNPU in HAMi's mode: the NPUs of HAMi's ascend-device-plugin."""
