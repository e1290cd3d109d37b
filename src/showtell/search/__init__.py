"""The one beam search, and the ensembles and constraints that plug into it."""
