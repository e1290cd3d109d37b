"""The same workloads in other people's code. Each raises ImportError if that is not installed."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from timing import Work
from workloads import SCRATCH, WORDS, features, made_up_corpus, photos, weights_of

from showtell.hardware.engine import PRECISIONS, import_openvino
from showtell.io.streams import batched
from showtell.vision.grids import Transformers, Vgg19
from showtell.vision.identity import preprocessing

BATCH = 8


def _authors(device: torch.device) -> torch.nn.Module:
    """From a checkout of aimagelab/meshed-memory-transformer that runs on today's torch."""
    if not (folder := os.environ.get("M2_AUTHORS")):
        raise ImportError("M2_AUTHORS names no checkout")
    sys.path.insert(0, folder)
    from models import transformer as theirs

    memory = {"attention_module": theirs.ScaledDotProductAttentionMemory}
    encoder = theirs.MemoryAugmentedEncoder(3, 0, **memory, attention_module_kwargs={"m": 40})
    return theirs.Transformer(2, encoder, theirs.MeshedDecoder(WORDS, 54, 3, 1)).to(device)


def authors_step(device: torch.device, precision: str) -> Work:
    """On random captions, which their loader pads to the batch's longest."""
    model = _authors(device)
    rows = torch.from_numpy(features("m2", 50)).float().to(device)
    optimizer = torch.optim.Adam(model.parameters())
    rng = np.random.default_rng(0)
    lengths = [len(caption) for image in made_up_corpus(400).captions for caption in image]

    def work() -> None:
        words = torch.randint(4, WORDS, (50, 1 + rng.choice(lengths, 50).max()), device=device)
        optimizer.zero_grad()
        log_probs = model(rows, words)[:, :-1].flatten(0, 1)
        torch.nn.functional.nll_loss(log_probs, words[:, 1:].flatten()).backward()
        optimizer.step()

    return work


def authors_search(device: torch.device, precision: str) -> Work:
    model = _authors(device).eval()
    rows = torch.from_numpy(features("m2", 10)).float().to(device)
    return torch.no_grad()(lambda: model.beam_search(rows, 20, 3, 5, out_size=1))


def ctranslate2(count: int, device: torch.device, precision: str) -> Work:
    """A transformer of M2's sizes. It reads 50 tokens, and so is spared the rows' projection."""
    import ctranslate2
    from ctranslate2.specs import TransformerSpec

    rng = np.random.default_rng(0)
    words = ["<unk>", "<s>", "</s>", *map(str, range(WORDS - 3))]
    spec = TransformerSpec.from_config((3, 3), 8, pre_norm=False)

    def fill(layer, outputs: int, inputs: int = 512) -> None:
        layer.weight = 0.02 * rng.standard_normal((outputs, inputs), np.float32)

    def block(part, *shapes: tuple[int, int]) -> None:
        layers = getattr(part, "linear", None) or [part.linear_0, part.linear_1]
        for layer, shape in zip(layers, shapes, strict=True):
            fill(layer, *shape)
            layer.bias = np.zeros(shape[0], np.float32)
        part.layer_norm.gamma = np.ones(512, "f")
        part.layer_norm.beta = np.zeros(512, "f")

    for layer in (*spec.encoder.layer, *spec.decoder.layer):
        block(layer.self_attention, (1536, 512), (512, 512))
        block(layer.ffn, (2048, 512), (512, 2048))
    for layer in spec.decoder.layer:
        block(layer.attention, (512, 512), (1024, 512), (512, 512))
    for table in (spec.encoder.embeddings[0], spec.decoder.embeddings, spec.decoder.projection):
        fill(table, WORDS)
    spec.register_source_vocabulary(words)
    spec.register_target_vocabulary(words)
    spec.validate()
    spec.optimize()
    spec.save(SCRATCH.name)
    threads = torch.get_num_threads()
    model = ctranslate2.Translator(
        SCRATCH.name, device.type, compute_type=precision, intra_threads=threads
    )
    given = rng.choice(words[3:], (count, 50)).tolist()
    return lambda: model.translate_batch(
        given, beam_size=5, min_decoding_length=20, max_decoding_length=20
    )


def _loop(name: str, count: int, weights: Path, forward) -> Work:
    """The loop that one would write first: read a batch, run it, write it."""
    import h5py

    paths = photos(count)
    stated = preprocessing(weights)
    mean, std = (255 * np.array(stated[key], np.float32)[:, None, None] for key in ("mean", "std"))

    def read(path: Path) -> np.ndarray:
        pixels = np.asarray(Image.open(path).resize((224, 224), Image.Resampling.BICUBIC))
        return (pixels.transpose(2, 0, 1) - mean) / std

    def work() -> None:
        with h5py.File(Path(SCRATCH.name, "loop.h5"), "w") as file:
            for batch in batched(paths, BATCH):
                grid = forward(np.ascontiguousarray(np.stack([*map(read, batch)])))
                file[batch[0].stem] = (grid if name == "vgg19" else grid[..., :4, :4]).astype("f2")

    return work


def eager(name: str, count: int, device: torch.device, precision: str) -> Work:
    weights = weights_of(name)
    model = (Vgg19 if name == "vgg19" else Transformers)(weights).to(device).eval()
    forward = torch.no_grad()(lambda x: model(torch.from_numpy(x).to(device))[0].cpu().numpy())
    return _loop(name, count, weights, forward)


def _exported(weights: Path) -> torch.export.ExportedProgram:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        return torch.export.export(Transformers(weights), (torch.zeros(BATCH, 3, 224, 224),))


def openvino(name: str, count: int, device: torch.device, precision: str) -> Work:
    ov = import_openvino()
    weights = weights_of(name)
    (model := ov.convert_model(_exported(weights))).reshape([BATCH, 3, 224, 224])
    compiled = ov.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": PRECISIONS[precision]})
    return _loop(name, count, weights, lambda x: compiled(x)[0])


def onnxruntime(name: str, count: int, device: torch.device, precision: str) -> Work:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import onnxscript  # noqa: F401  (torch's exporter needs it)

    weights = weights_of(name)
    file = Path(SCRATCH.name, "model.onnx")
    torch.onnx.export(_exported(weights), f=file, verbose=False)
    (options := onnxruntime.SessionOptions()).intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(file, options)
    key = session.get_inputs()[0].name
    return _loop(name, count, weights, lambda x: session.run(None, {key: x})[0])
