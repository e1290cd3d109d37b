"""An exported backbone, with its matrix products in 8 bits."""

import os
from pathlib import Path

from showtell.errors import ShowtellError
from showtell.export.graphs import quiet


def quantise_backbone(export: Path) -> None:
    """By channel, and with weights of 7 bits, since 8 overflow on processors without VNNI."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    file = export / "backbone.onnx"
    graph = onnx.load(file)
    with quiet():
        quantize_dynamic(graph, file, ["MatMul"], per_channel=True, reduce_range=True)
    file.with_suffix(".onnx.data").unlink()  # the graph now holds its weights
    if not any(node.op_type == "MatMulInteger" for node in onnx.load(file).graph.node):
        raise ShowtellError(
            "--int8 shrinks linear layers, and this backbone has none. Leave it out."
        )
