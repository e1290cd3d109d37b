"""The M2 authors' checkpoint and vocabulary, as a model folder."""

import collections
import re
from pathlib import Path

import torch
from torch import Tensor

from showtell.config.model import Decode, Meshed, Model
from showtell.datasets.words import SPECIALS, Vocabulary
from showtell.errors import ShowtellError
from showtell.model_folder.folder import Card, ModelFolder
from showtell.model_folder.weights import new_net, serialize
from showtell.pretrained.load import fill
from showtell.pretrained.pickles import Inert, read_checkpoint, read_pickle
from showtell.vision.identity import ExtractorId

# Fixed in their code, and not stored.
HEADS = 8
ROWS = 50
STEPS = 20
_VOCABULARY_CLASSES = {
    "data.vocab.Vocab": Inert,
    "data.vocab._default_unk_index": Inert,
    "collections.Counter": collections.Counter,
    "collections.defaultdict": collections.defaultdict,
}


def read_vocabulary(path: Path) -> Vocabulary:
    state = getattr(read_pickle(path, _VOCABULARY_CLASSES), "state", None)
    words = state.get("itos") if isinstance(state, dict) else None
    is_list = isinstance(words, list) and all(isinstance(word, str) for word in words)
    if not (words and is_list and Vocabulary(words).words == words):
        raise ShowtellError(
            f"{path}: not their vocab.pkl, whose list `itos` starts with {SPECIALS}."
        )
    return Vocabulary(words)


def _settings(theirs: dict[str, Tensor]) -> Meshed:
    def layers(part: str) -> int:
        return len({m[1] for key in theirs if (m := re.match(rf"{part}\.layers\.(\d+)\.", key))})

    memory = theirs.get("encoder.layers.0.mhatt.attention.m_k")
    return Meshed(
        width=theirs["encoder.fc.weight"].size(0),
        heads=HEADS,
        feedforward=theirs["encoder.layers.0.pwff.fc1.weight"].size(0),
        encoder_layers=layers("encoder"),
        decoder_layers=layers("decoder"),
        memory=0 if memory is None else memory.size(1),
        rows=ROWS,
        unmasked=True,  # their mask is taken after a LayerNorm, and so misses the padding
        positions=theirs["decoder.pos_emb.weight"].size(0),
    )


def _renamed(theirs: dict[str, Tensor], settings: Meshed) -> dict[str, Tensor]:
    ours = {
        "positions": theirs["decoder.pos_emb.weight"],  # their initialiser overwrote the sinusoids
        "words.table.weight": theirs["decoder.word_emb.weight"],
        "words.output.weight": theirs["decoder.fc.weight"],
    }

    def take(name: str, *sources: str) -> None:
        for part in ("weight", "bias"):
            ours[f"{name}.{part}"] = torch.cat([theirs[f"{source}.{part}"] for source in sources])

    def attention(layer: str, source: str, add: str, **projections: str) -> None:
        for name, letters in projections.items():
            take(f"{layer}.{name}", *(f"{source}.attention.fc_{letter}" for letter in letters))
        take(f"{layer}.{add}.output", f"{source}.attention.fc_o")
        take(f"{layer}.{add}.norm", f"{source}.layer_norm")

    def feed_forward(layer: str, source: str) -> None:
        for name, theirs_name in {
            "inner": "fc1",
            "add.output": "fc2",
            "add.norm": "layer_norm",
        }.items():
            take(f"{layer}.feed_forward.{name}", f"{source}.pwff.{theirs_name}")

    take("stem.0", "encoder.fc")
    take("stem.3", "encoder.layer_norm")
    for i in range(settings.encoder_layers):
        layer = f"encoder.{i}"
        source = f"encoder.layers.{i}"
        attention(layer, f"{source}.mhatt", "add", project="qkv")
        none = torch.empty(1, 0, settings.width)
        slots = [theirs.get(f"{source}.mhatt.attention.m_{letter}", none) for letter in "kv"]
        ours[f"{layer}.memory"] = torch.cat(slots)
        feed_forward(layer, source)
    for i in range(settings.decoder_layers):
        layer = f"decoder.{i}"
        source = f"decoder.layers.{i}"
        attention(layer, f"{source}.self_att", "add_words", project_words="qkv")
        attention(layer, f"{source}.enc_att", "add_image", project_query="q", project_image="kv")
        for level in range(settings.encoder_layers):
            take(f"{layer}.gates.{level}", f"{source}.fc_alpha{level + 1}")
        feed_forward(layer, source)
    return ours


def import_checkpoint(checkpoint: Path, vocab: Path, out: Path) -> Card:
    vocabulary = read_vocabulary(vocab)
    stored = read_checkpoint(checkpoint)
    try:
        weights = stored.get("state_dict", stored).items()
        theirs = {key.removeprefix("module."): value for key, value in weights}
        network = _settings(theirs)
        ours = _renamed(theirs, network)
    except (KeyError, AttributeError, ValueError, RuntimeError) as error:
        raise ShowtellError(
            f"{checkpoint}: not a checkpoint of the M2 authors' code: {error!r}"
        ) from None
    if (known := len(ours["words.table.weight"])) != len(vocabulary):
        raise ShowtellError(
            f"{checkpoint} knows {known} words, but {vocab} has {len(vocabulary)}. "
            "Give the vocab.pkl that it was trained with."
        )
    decode = Decode(steps=STEPS, allow_unknown=True)
    card = Card(
        settings=Model(extractor="bottom-up", network=network, decode=decode),
        max_words=STEPS - 1,
        features=theirs["encoder.fc.weight"].size(1),
        extractor=ExtractorId(name="bottom-up"),
    )
    net = new_net(ModelFolder(out, card, vocabulary, []))
    fill(net, ours, checkpoint, "the Meshed-Memory Transformer")
    ModelFolder(out, card, vocabulary, []).save(out, serialize(net.state_dict()))
    return card
