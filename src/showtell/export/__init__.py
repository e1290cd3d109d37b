"""A model that leaves the working folder: whole, or as ONNX graphs, with its model card."""
