"""What may be wrong with a data set, judged from its features before any training."""
