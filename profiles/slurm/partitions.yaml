# Your partitions, by their names. Jobs that take a GPU go to one with `max_gpu`, and others do not.
partitions:
  batch: {max_gpu: 0}
  gpu: {max_gpu: 1}
