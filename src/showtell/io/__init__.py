"""Atomic writes, locks, format numbers, downloads and progress."""
