"""Attention figures and report pages."""
