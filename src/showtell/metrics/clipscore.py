"""CLIPScore and RefCLIPScore (Hessel et al., 2021), with any model of CLIP's kind as the judge."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from showtell.datasets.items import photos_of
from showtell.errors import refuse
from showtell.hardware.devices import CPU
from showtell.hardware.kernels import DTYPES, for_inference
from showtell.io.progress import Progress
from showtell.io.streams import batched
from showtell.metrics.measurement import Evidence, Measurement, Sample
from showtell.metrics.statistic import mean_counts
from showtell.pretrained.load import from_transformers, processor_of
from showtell.vision.levels import Window
from showtell.vision.photos import load_photo
from showtell.vision.texts import knows_only_english

PREFIX = "A photo depicts "
WEIGHT = 2.5
KINDS = ("clip", "metaclip_2", "chinese_clip", "siglip")  # of transformers' models
BATCH = 8


class Judge:
    """A model that embeds texts and photos. Its weights load only with the first score."""

    def __init__(
        self, folder: Path, precision: str = "float32", window: Window | None = None
    ) -> None:
        from transformers import AutoConfig

        self.folder = folder
        self.precision = precision
        self.window = window
        self.processor = processor_of(folder, KINDS, "a judge such as CLIP or SigLIP")
        config = AutoConfig.from_pretrained(folder)
        self.length = config.text_config.max_position_embeddings
        self._is_siglip = config.model_type == "siglip"
        self._embedded: dict[tuple[str, str], np.ndarray] = {}

    @cached_property
    def _model(self) -> Any:
        return for_inference(from_transformers("AutoModel", self.folder), CPU, self.precision)

    def reads(self, language: str) -> bool:
        return language == "en" or not knows_only_english(self.processor.tokenizer)

    def _prompt(self, text: str) -> str:
        # SigLIP 2 was trained on lower case, but its tokenizer keeps capitals.
        prompt = PREFIX + text
        return prompt.lower() if self._is_siglip else prompt

    def check(self, texts: Iterable[tuple[str, str]]) -> None:
        """Refuse the (image, text) pairs that are too long: a cut would hide what they invent."""
        problems = []
        for image, text in texts:
            count = len(self.processor.tokenizer(self._prompt(text))["input_ids"])
            if count > self.length:
                problems.append(f"image {image}: {text[:40]!r}… has {count} tokens")
        heading = f"captions are past the judge's length of {self.length} tokens"
        refuse(heading, problems, "Shorten them, choose another judge, or leave out clipscore.")

    def _photos(self, paths: list[str]) -> Any:
        images = [load_photo(path, self.window) for path in paths]
        pixels = self.processor(images=images, return_tensors="pt")
        return self._model.get_image_features(**pixels.to(DTYPES[self.precision]))

    def _texts(self, texts: list[str]) -> Any:
        # SigLIP was trained on texts that are padded to its length.
        padding = "max_length" if self._is_siglip else True
        given = [self._prompt(text) for text in texts]
        tokens = self.processor.tokenizer(
            given, padding=padding, max_length=self.length, truncation=True, return_tensors="pt"
        )
        if self._is_siglip:  # and it reads the padding too
            tokens.pop("attention_mask", None)
        return self._model.get_text_features(**tokens)

    @torch.inference_mode()
    def _embed(self, kind: str, embed: Callable[[list[str]], Any], items: Sequence[str]) -> Any:
        new = [item for item in dict.fromkeys(items) if (kind, item) not in self._embedded]
        for batch in batched(Progress("judging", len(new), kind).over(new), BATCH):
            found = normalize(embed(batch).pooler_output.float()).numpy()
            self._embedded |= {(kind, item): x for item, x in zip(batch, found, strict=True)}
        return np.array([self._embedded[kind, item] for item in items], float)

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """[N, D], each of length 1."""
        return self._embed("texts", self._texts, texts)

    def embed_photos(self, paths: Sequence[str]) -> np.ndarray:
        return self._embed("photos", self._photos, paths)


def _mean_photos(judge: Judge, evidence: Evidence) -> np.ndarray:
    """[N, D]. So a caption's cosine with an item is the mean of those with its photos."""
    items = [[evidence.photos[photo] for photo in photos_of(name)] for name in evidence.names]
    embedded = iter(judge.embed_photos([path for paths in items for path in paths]))
    return np.array([np.mean([next(embedded) for _ in paths], 0) for paths in items])


def measure(sample: Sample) -> Measurement:
    judge = sample.evidence.judge
    assert judge
    captions = judge.embed_texts(sample.raw_captions)
    cosines = (captions * _mean_photos(judge, sample.evidence)).sum(1)
    fit = WEIGHT * cosines.clip(0)
    fit[[not caption.strip() for caption in sample.raw_captions]] = 0
    counts = {"CLIPScore": mean_counts(fit)}
    if all(sample.raw_references):
        references = judge.embed_texts([text for group in sample.raw_references for text in group])
        ends = np.cumsum([len(group) for group in sample.raw_references])
        pairs = zip(np.split(references, ends[:-1]), captions, strict=True)
        closest = np.array([(group @ caption).max() for group, caption in pairs]).clip(0)
        harmonic = 2 * fit * closest / (fit + closest).clip(1e-12)
        counts["RefCLIPScore"] = mean_counts(harmonic)
    return Measurement(counts)
