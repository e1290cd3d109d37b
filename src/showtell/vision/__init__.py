"""From photos to rows of features."""
