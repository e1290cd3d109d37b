"""Captions from an image-to-text model that transformers loads."""

from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image

from showtell.config.model import ReadyMade
from showtell.errors import ShowtellError
from showtell.hardware.kernels import DTYPES, for_inference
from showtell.pretrained.load import from_transformers, processor_of

BATCH = 16
ASK = "Describe this image in one short sentence."  # of a chat model that is given no prompt


def open_processor(folder: Path) -> Any:
    """Refuses a model that cannot caption. It reads no weights."""
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    return processor_of(
        folder, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES, "an image-to-text model"
    )


class ReadyMadeCaptioner:
    def __init__(self, folder: Path, settings: ReadyMade, device: torch.device) -> None:
        self.folder = folder
        self.settings = settings
        self.device = device
        self.processor = open_processor(folder)
        if not settings.tiles and hasattr(self.processor.image_processor, "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = False
        model = from_transformers("AutoModelForImageTextToText", folder)
        self.model = for_inference(model, device, settings.precision)
        self.text = settings.prompt
        # Draws are seeded by the photo, so each needs a batch of its self.settings.
        self.batch = 1 if settings.temperature else BATCH
        self.processor.tokenizer.padding_side = "left"
        self.chats = bool(getattr(self.processor, "chat_template", None))
        if self.chats:
            content = [{"type": "image"}, {"type": "text", "text": self.text or ASK}]
            self.text = self.processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            if settings.begin and self.text[-1:].strip():  # the template ends in no space
                self.text += " "
            self.text += settings.begin
        elif settings.begin:
            raise ShowtellError(
                f"{folder} is no chat model, so give `prompt:` in place of `begin:`."
            )

    @torch.inference_mode()
    def __call__(self, photos: Sequence[Image], seed: int) -> list[tuple[str, bool]]:
        """Each photo's caption, and whether it ended before the limit of `steps`."""
        how: dict[str, Any] = {
            "num_beams": self.settings.beam,
            "do_sample": bool(self.settings.temperature),
        }
        if self.settings.temperature:
            how["temperature"] = self.settings.temperature
        given: dict[str, Any] = {"images": [*photos]}
        if self.text:
            given |= {"text": [self.text] * len(photos), "padding": True}
        if self.chats:  # each conversation has a list of images
            given["images"] = [[photo] for photo in photos]
        torch.manual_seed(seed)
        try:
            inputs = self.processor(**given, return_tensors="pt")
            inputs = inputs.to(self.device, DTYPES[self.settings.precision])
            written = self.model.generate(
                **inputs, max_new_tokens=self.settings.steps, **how
            ).tolist()
        except (ValueError, TypeError, IndexError) as error:
            raise ShowtellError(
                f"{self.folder} cannot caption with the prompt {self.settings.prompt!r}: {error}"
            ) from None
        asked = inputs["input_ids"].tolist() if "input_ids" in inputs else [[]] * len(photos)
        return [*map(self._answer, asked, written)]

    def _answer(self, asked: list[int], written: list[int]) -> tuple[str, bool]:
        # Some repeat the prompt, BLIP without its end token; others have only a start token.
        shared = takewhile(bool, map(int.__eq__, asked, written))
        start = max(1, sum(shared))
        before, whole = self.processor.batch_decode(
            [written[:start], written], skip_special_tokens=True
        )
        new = written[start:]
        caption = self.settings.begin + whole[len(before) :]
        ended = (
            len(new) < self.settings.steps or new[-1] in self.processor.tokenizer.all_special_ids
        )
        return " ".join(caption.split()), ended
