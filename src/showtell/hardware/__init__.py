"""Devices, threads, precision and tuned kernels."""
