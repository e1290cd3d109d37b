"""CLIPScore and RefCLIPScore (Hessel et al., 2021), with any model of CLIP's kind as the judge."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from showtell.errors import refuse
from showtell.hardware.devices import CPU
from showtell.hardware.kernels import DTYPES, for_inference
from showtell.io.progress import Progress
from showtell.io.streams import batched
from showtell.metrics.statistic import mean_counts
from showtell.pretrained.load import from_transformers, processor_of
from showtell.vision.photos import load_photo

PREFIX = "A photo depicts "
WEIGHT = 2.5
KINDS = ("clip", "metaclip_2", "chinese_clip", "siglip")  # of transformers' models
BATCH = 8


class Judge:
    """Its weights load with the first score, so that texts can be checked at once."""

    def __init__(self, folder: Path, precision: str = "float32") -> None:
        from transformers import AutoConfig

        self.folder, self.precision = folder, precision
        self.processor = processor_of(folder, KINDS, "a judge such as CLIP or SigLIP")
        self.length = AutoConfig.from_pretrained(folder).text_config.max_position_embeddings
        self._embedded: dict[tuple[str, str], np.ndarray] = {}

    @cached_property
    def _model(self) -> Any:
        return for_inference(from_transformers("AutoModel", self.folder), CPU, self.precision)

    def check(self, texts: Iterable[tuple[str, str]]) -> None:
        """Of (image, text). Cutting a text would hide whatever its end invents."""
        problems = [
            f"image {image}: {text[:40]!r}… has {count} tokens"
            for image, text in texts
            if (count := len(self.processor.tokenizer(PREFIX + text)["input_ids"])) > self.length
        ]
        heading = f"captions are past the judge's length of {self.length} tokens"
        refuse(heading, problems, "Shorten them, choose another judge, or leave out clipscore.")

    def _photos(self, paths: list[str]) -> Any:
        pixels = self.processor(images=[*map(load_photo, paths)], return_tensors="pt")
        return self._model.get_image_features(**pixels.to(DTYPES[self.precision]))

    def _texts(self, texts: list[str]) -> Any:
        # SigLIP was trained on texts that are padded to its length.
        padding = "max_length" if self._model.config.model_type == "siglip" else True
        given = [PREFIX + text for text in texts]
        tokens = self.processor.tokenizer(
            given, padding=padding, max_length=self.length, truncation=True, return_tensors="pt"
        )
        return self._model.get_text_features(**tokens)

    @torch.inference_mode()
    def _embed(self, kind: str, embed: Callable[[list[str]], Any], items: Sequence[str]) -> Any:
        new = [item for item in dict.fromkeys(items) if (kind, item) not in self._embedded]
        for batch in batched(Progress("judging", len(new), kind).over(new), BATCH):
            found = normalize(embed(batch).pooler_output.float()).numpy()
            self._embedded |= {(kind, item): x for item, x in zip(batch, found, strict=True)}
        return np.array([self._embedded[kind, item] for item in items], float)

    def counts(
        self, photos: Sequence[str], captions: Sequence[str], references: Sequence[Sequence[str]]
    ) -> dict[str, np.ndarray]:
        texts = self._embed("texts", self._texts, captions)
        cosines = (texts * self._embed("photos", self._photos, photos)).sum(1)
        fit = WEIGHT * cosines.clip(0) * [bool(caption.strip()) for caption in captions]
        if not all(references):
            return {"clipscore": mean_counts(fit)}
        others = self._embed("texts", self._texts, [r for group in references for r in group])
        groups = np.split(others, np.cumsum([*map(len, references)])[:-1])
        like = np.array([(g @ t).max() for g, t in zip(groups, texts, strict=True)]).clip(0)
        harmonic = 2 * fit * like / (fit + like).clip(1e-12)
        return {"clipscore": mean_counts(fit), "refclipscore": mean_counts(harmonic)}
