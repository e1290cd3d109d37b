"""What a piece of work is keyed by, where it lies, and whether it is still right or needed."""
