"""From a batch of features to captions, for the pipeline and the Python API alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from showtell.datasets.words import EOS, UNK, Vocabulary, join
from showtell.errors import ShowtellError
from showtell.figures.attention import Style
from showtell.hardware.kernels import for_inference
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.weights import load_net
from showtell.nets.protocol import Images, check_steps
from showtell.nets.vectors import known_vectors
from showtell.nets.words import FrozenWords
from showtell.search.beam import Hypothesis, Selector, TopK, beam_search, images_at_once
from showtell.search.constraints import Constrained
from showtell.search.ensemble import Ensemble
from showtell.search.phrases import RequiredPhrases, says


@dataclass(frozen=True)
class Caption:
    text: str
    words: list[str]
    """Without the end token."""
    log_prob: float
    """Summed, with the end token."""
    ended: bool
    """False if the search was cut off before the end token."""
    unmet: list[str]
    """What it had to say and could not."""
    attention: np.ndarray | None = None
    """[words, L], if asked for."""
    boxes: np.ndarray | None = None
    """[L, 4]: x1, y1, x2, y2 as fractions of the upright photo."""
    gates: np.ndarray | None = None
    """[words, encoder levels], with `attention`, from M2's mesh."""


class CaptionGenerator:
    """A model's networks, ready to search with. It can say `extra_words` where it is made to."""

    def __init__(
        self,
        folder: ModelFolder,
        device: torch.device,
        precision: str = "float32",
        extra_words: Sequence[str] = (),
    ) -> None:
        self.folder, self.device, self.settings = folder, device, folder.card.settings.decode
        self.members = folder.networks()
        with torch.random.fork_rng([]):  # loading must not move the caller's random state
            nets = [load_net(member, self.settings.glimpse) for member in self.members]
        self.vocabulary = folder.vocabulary
        unseen = [word for word in dict.fromkeys(extra_words) if word not in self.vocabulary.ids]
        tables = [net.words for net in nets if isinstance(net.words, FrozenWords)]
        if unseen and len(tables) == len(nets):
            found = [known_vectors(member.word_vectors(), unseen) for member in self.members]
            if added := [word for word in unseen if all(word in vectors for vectors in found)]:
                for table, vectors in zip(tables, found, strict=True):
                    table.append(torch.stack([vectors[word] for word in added]))
                self.vocabulary = Vocabulary([*self.vocabulary.words, *added])
        self.nets = [for_inference(net, device, precision) for net in nets]
        self.steps = folder.card.steps(self.settings.steps)
        for net in self.nets:
            check_steps(net, self.steps, f"decode.steps of {folder.path}")
        soft: Style = "smooth" if self.members[0].card.extractor.is_grid else "boxes"
        self.style: Style = "cell" if nets[0].hard_attention else soft  # of attention figures

    def generate(
        self,
        features: Sequence[Sequence[np.ndarray]],
        *,
        beam: int | None = None,
        explain: bool = False,
        required: Sequence[RequiredPhrases] = (),
        needed: int = 0,
    ) -> list[Caption]:
        """Caption a batch, given as each member's [L, D] arrays."""
        beam, required = beam or self.settings.beam, required or [{}] * len(features[0])
        # The search keeps a beam for each subset of an image's constraints.
        size = images_at_once(self.device, beam * 2 ** max(map(len, required), default=0))
        parts = [slice(start, start + size) for start in range(0, len(required), size)]
        return [
            caption
            for part in parts
            for caption in self._search(
                [a[part] for a in features], beam, explain, required[part], needed
            )
        ]

    def _search(
        self,
        features: Sequence[Sequence[np.ndarray]],
        beam: int,
        explain: bool,
        required: Sequence[RequiredPhrases],
        needed: int,
    ) -> list[Caption]:
        images = [
            Images.pad(arrays, net.rows).to(self.device)
            for net, arrays in zip(self.nets, features, strict=True)
        ]
        found = beam_search(
            Ensemble(self.nets),
            images,
            count=len(required),
            device=self.device,
            beam=beam,
            steps=self.steps,
            selector=self._selector(required, needed),
            length_penalty=self.settings.length_penalty,
            explain=explain,
        )
        return [
            self._caption(best, len(rows[: self.nets[0].rows]), wanted, needed)
            for (best,), rows, wanted in zip(found, features[0], required, strict=True)
        ]

    def _selector(self, required: Sequence[RequiredPhrases], needed: int) -> Selector:
        # Words that training never saw are said only where they are asked for.
        banned = [*range(len(self.folder.vocabulary), len(self.vocabulary))]
        banned += [] if self.settings.allow_unknown else [UNK]
        sayable = [[*filter(None, map(self._encode, wanted.values()))] for wanted in required]
        return Constrained(sayable, needed, banned, self.device) if any(sayable) else TopK(banned)

    def _encode(self, phrases: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
        encoded = (tuple(self.vocabulary.encode(phrase)) for phrase in phrases)
        return [ids for ids in encoded if UNK not in ids]

    def _caption(
        self, best: Hypothesis, rows: int, wanted: RequiredPhrases, needed: int
    ) -> Caption:
        if math.isnan(best.log_prob):
            raise ShowtellError(
                f"{self.folder.path} gives NaN. Its weights are damaged, or the features are far "
                "larger than those that it was trained on."
            )
        kept = [
            i
            for i, word in enumerate(best.ids)
            if word != EOS
            and not (self.settings.collapse_repeats and i and word == best.ids[i - 1])
        ]
        words = self.vocabulary.decode(best.ids[i] for i in kept)
        unsaid = [name for name, phrases in wanted.items() if not says(words, phrases)]
        enough = len(wanted) - len(unsaid) >= needed
        arrays = {key: values[kept].numpy() for key, values in best.explanation.items()}
        if "attention" in arrays:
            arrays["attention"] = arrays["attention"][:, :rows]
        ended = EOS in best.ids
        return Caption(join(words), words, best.log_prob, ended, [] if enough else unsaid, **arrays)


def with_boxes(caption: Caption, boxes: np.ndarray) -> Caption:
    if caption.attention is None:
        return caption
    return replace(caption, boxes=boxes[: caption.attention.shape[1]])
