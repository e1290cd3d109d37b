"""What the Snakefile asks: each job's inputs, settings and resources. Imports no torch."""
