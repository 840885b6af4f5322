"""Shared GPUs, as volcano-vgpu-device-plugin and HAMi offer them."""
