"""Captions from an image-to-text model, through transformers' own pipeline."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL.Image import Image
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
from transformers.pipelines.image_text_to_text import ImageTextToTextPipeline, ReturnType

from showtell.config.model import ReadyMade
from showtell.errors import ShowtellError
from showtell.hardware.kernels import freeze
from showtell.hardware.memory import Halving
from showtell.io.files import read_json
from showtell.pretrained.load import from_transformers, processor_of

BATCH = 16
ASK = "Describe this image in one short sentence."  # of a chat model that is given no prompt
TASKS = {"paligemma": "caption en", "florence2": "<CAPTION>"}  # these must be told to caption
# Their prompt is the start of the caption, so it must not end in the tokenizer's end token.
CONTINUING = ("git", "pix2struct", "vision-encoder-decoder")
MOST_PIXELS = 1280 * 28 * 28  # 1,280 of Qwen's tokens
# transformers' defaults. A model's own, such as Qwen's `top_k: 1`, would defeat the temperature.
DRAWING = {"top_k": 50, "top_p": 1.0}


def open_processor(folder: Path) -> Any:
    """Refuses a model that cannot caption. It reads no weights."""
    return processor_of(
        folder, MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES, "an image-to-text model"
    )


def _chats(processor: Any) -> bool:
    return bool(getattr(processor, "chat_template", None))


def earlier_captions_are_right(folder: Path, settings: ReadyMade) -> bool:
    """Whether the stage's first revision prompted this model and drew from it as it should."""
    if settings.precision != "float32":  # it rounded the rotary frequencies too
        return False
    generation = folder / "generation_config.json"
    stated = read_json(generation) if generation.exists() else {}
    if settings.temperature and any(stated.get(k, v) != v for k, v in DRAWING.items()):
        return False
    processor = open_processor(folder)
    if _chats(processor):  # it added the tokenizer's start token to the template's
        return not processor.tokenizer("")["input_ids"]
    family = read_json(folder / "config.json")["model_type"]
    return family not in (CONTINUING if settings.prompt else TASKS)


class _Pipeline(ImageTextToTextPipeline):
    def postprocess(self, outputs: Any, **how: Any) -> dict[str, Any]:
        """Both the text and the tokens, since only those show whether it was cut off."""
        (text,) = super().postprocess(outputs, **how)
        (tokens,) = super().postprocess(outputs, return_type=ReturnType.TENSORS)
        return text | tokens


class ReadyMadeCaptioner:
    def __init__(self, folder: Path, settings: ReadyMade, device: torch.device) -> None:
        self.folder = folder
        self.settings = settings
        self.processor = open_processor(folder)
        self.chats = _chats(self.processor)
        if settings.begin and not self.chats:
            raise ShowtellError(
                f"{folder} is no chat model, so give `prompt:` in place of `begin:`."
            )
        if not settings.tiles:
            _read_photos_whole(self.processor.image_processor)
        self.tokenizer = self.processor.tokenizer
        self.tokenizer.padding_side = "left"
        if self.tokenizer.pad_token is None:  # a batch needs one
            self.tokenizer.pad_token = self.tokenizer.eos_token
        # The pipeline's own loading would leave missing weights random.
        model = from_transformers("AutoModelForImageTextToText", folder, dtype=settings.precision)
        self.model = freeze(model.to(device), device, settings.precision)
        self.pipeline = transformers.pipeline(
            "image-text-to-text",
            model=self.model,
            processor=self.processor,
            device=device,
            pipeline_class=_Pipeline,
        )
        # Draws are seeded by the photo, so each photo needs a batch to itself.
        self.batch = 1 if settings.temperature else BATCH
        self.halving = Halving("Set `decode.precision: bfloat16`")
        self.shapes: dict[tuple[int, int], str] = {}  # by a photo's size

    def __call__(self, photos: Sequence[Image], seed: int) -> list[tuple[str, bool]]:
        """Each photo's caption, and whether it ended before the limit of `steps`."""
        torch.manual_seed(seed)
        answers: dict[int, Any] = {}
        try:
            for places in self._batches(photos):
                write = partial(self._write, [photos[place] for place in places])
                written = self.halving.run(write, len(places), self.batch)
                answers.update(zip(places, written, strict=True))
        except ShowtellError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            raise ShowtellError(
                f"{self.folder} cannot caption with the prompt {self.settings.prompt!r}: {error}"
            ) from None
        return [self._caption(answers[place]) for place in range(len(photos))]

    def _write(self, photos: list[Image], part: slice) -> list[Any]:
        # Not a list: the pipeline would take a list of mappings for one chat.
        asked = (self._ask(photo) for photo in photos[part])
        return list(self.pipeline(asked, batch_size=len(photos[part]), **self._options()))

    def _batches(self, photos: Sequence[Image]) -> list[list[int]]:
        """The pipeline cannot batch photos that are cut into different numbers of tiles."""
        alike = defaultdict(list)
        for place, photo in enumerate(photos):
            if photo.size not in self.shapes:
                pixels = self.processor.image_processor([photo], return_tensors="pt")
                tensors = filter(torch.is_tensor, pixels.values())
                self.shapes[photo.size] = str([tensor.shape[1:] for tensor in tensors])
            alike[self.shapes[photo.size]].append(place)
        return list(alike.values())

    def _ask(self, photo: Image) -> Any:
        settings = self.settings
        if not self.chats:
            return {"images": photo, "text": self._plain_prompt()}
        question = {"type": "text", "text": settings.prompt or ASK}
        chat = [{"role": "user", "content": [{"type": "image", "image": photo}, question]}]
        if settings.begin:
            begun = {"type": "text", "text": settings.begin}
            chat.append({"role": "assistant", "content": [begun]})
        return chat

    def _plain_prompt(self) -> str:
        family = self.model.config.model_type
        if family not in CONTINUING:
            return self.settings.prompt or TASKS.get(family, "")
        generation = self.model.generation_config
        start = generation.decoder_start_token_id
        if start is None:
            start = generation.bos_token_id
        return self.tokenizer.convert_ids_to_tokens(start) + self.settings.prompt

    def _options(self) -> dict[str, Any]:
        settings = self.settings
        search: dict[str, Any] = {"num_beams": settings.beam, "do_sample": False}
        if settings.temperature:
            search |= {"do_sample": True, "temperature": float(settings.temperature), **DRAWING}
        options = {
            "max_new_tokens": settings.steps,
            "generate_kwargs": search,
            "return_full_text": self.chats,  # a chat's last message then holds the whole answer
        }
        if self.model.config.model_type in CONTINUING:
            # An encoder of photos would take the text's mask for its own.
            bare = {"add_special_tokens": False, "return_attention_mask": False}
            options["processor_kwargs"] = bare | {"return_token_type_ids": False}
        return options

    def _caption(self, answer: dict[str, Any]) -> tuple[str, bool]:
        text = answer["generated_text"]
        if self.chats:
            content = text[-1].get("content") or ""
            text = content if isinstance(content, str) else content[-1]["text"]
        for token in self.tokenizer.all_special_tokens:  # kept, for a model that can call tools
            text = text.replace(token, " ")
        last = int(answer["generated_token_ids"][-1])
        return " ".join(text.split()), last in self._ends()

    def _ends(self) -> set[int]:
        """The tokens that end a caption, or pad it after its end."""
        generation = self.model.generation_config
        ends = generation.eos_token_id
        listed = ends if isinstance(ends, list) else [ends]
        tokenizer = self.tokenizer
        marks = [tokenizer.eos_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id]
        return {*listed, generation.pad_token_id, *marks}


def _read_photos_whole(image_processor: Any) -> None:
    """Tiles, or a token for every patch of a phone's photo, take many times longer."""
    if hasattr(image_processor, "do_image_splitting"):
        image_processor.do_image_splitting = False
    size = getattr(image_processor, "size", None) or {}
    if (size.get("longest_edge") or 0) > MOST_PIXELS:  # in Qwen's family, this is an area
        size["longest_edge"] = MOST_PIXELS
