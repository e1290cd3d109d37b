"""A model folder at work: on arrays, on a feature store, or on photos."""
