"""Typed settings, and the presets that users' settings build on."""
