"""Checks for a network of your own."""

from showtell.nets.checks import check_network

__all__ = ["check_network"]
