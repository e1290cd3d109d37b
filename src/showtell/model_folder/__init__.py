"""The stored model: reading, writing, and importing the M2 authors' checkpoints."""
