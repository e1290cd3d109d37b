"""Each job's inputs and settings, which jobs must run, and the checks before they do."""
