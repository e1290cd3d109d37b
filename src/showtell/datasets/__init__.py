"""Caption files, photo folders and splits, read into one manifest."""
