"""One trainer, and the objectives that it serves."""
