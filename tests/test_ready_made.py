"""Each family of ready-made models, tiny and random, against transformers itself."""

from functools import partial

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from PIL import Image

from showtell.config.model import ReadyMade
from showtell.decoding.ready_made import ASK, ReadyMadeCaptioner, earlier_captions_are_right
from showtell.hardware.devices import CPU

STEPS = 6
WRITERS = {
    "llava": tiny_models.write_llava,
    "llava-bos": partial(tiny_models.write_llava, bos=True),
    "llava-next": tiny_models.write_llava_next,
    "qwen": tiny_models.write_qwen,
    "blip": tiny_models.write_blip,
    "paligemma": tiny_models.write_paligemma,
    "florence2": tiny_models.write_florence2,
    "git": tiny_models.write_git,
    "pix2struct": tiny_models.write_pix2struct,
    "vit-gpt2": tiny_models.write_vit_gpt2,
}


@pytest.fixture(scope="module")
def photos():
    rng = np.random.default_rng(0)
    sizes = [(64, 64), (96, 40), (64, 64), (60, 120), (90, 90)]
    blocks = [Image.fromarray(rng.integers(0, 256, (2, 2, 3), np.uint8)) for _ in sizes]
    return [block.resize(size) for block, size in zip(blocks, sizes, strict=True)]


def captioner(folder, **settings):
    return ReadyMadeCaptioner(folder, ReadyMade(steps=STEPS, **settings), CPU)


def captions(folder, photos, **settings):
    return [caption for caption, _ in captioner(folder, **settings)(photos, 0)]


def piped(folder, asked, dtype="float32", **search):
    """What a user of transformers gets, one photo at a time."""
    pipeline = transformers.pipeline("image-text-to-text", str(folder), dtype=dtype, device="cpu")
    how = {"max_new_tokens": STEPS, "do_sample": False, **search}
    answers = [pipeline(**each, generate_kwargs=how, return_full_text=False)[0] for each in asked]
    return [answer["generated_text"].split() for answer in answers]


def chat(photo, begin=""):
    content = [{"type": "image", "image": photo}, {"type": "text", "text": ASK}]
    begun = [{"role": "assistant", "content": [{"type": "text", "text": begin}]}] if begin else []
    return {"text": [{"role": "user", "content": content}, *begun]}


@pytest.mark.parametrize(("begin", "beam"), [("", 1), ("a", 2)])
@pytest.mark.parametrize("family", ["llava-bos", "llava-next", "qwen"])
def test_a_batch_of_chats_gets_the_pipelines_answers(tmp_path, photos, family, begin, beam):
    WRITERS[family](tmp_path)
    expected = piped(tmp_path, [chat(photo, begin) for photo in photos], num_beams=beam)
    assert any(expected)
    found = captions(tmp_path, photos, begin=begin, beam=beam)
    assert found == [" ".join([*begin, *words]) for words in expected]


@pytest.mark.parametrize(
    ("family", "prompt", "text"),
    [
        ("blip", "", ""),
        ("blip", "a photo", "a photo"),
        ("paligemma", "", "caption en"),
        ("paligemma", "a photo", "a photo"),
        ("florence2", "", "<CAPTION>"),
        ("florence2", "<DETAILED_CAPTION>", "<DETAILED_CAPTION>"),
    ],
)
def test_a_plain_prompt_gets_the_pipelines_answers(tmp_path, photos, family, prompt, text):
    WRITERS[family](tmp_path)
    expected = piped(tmp_path, [{"images": photo, "text": text} for photo in photos])
    assert any(expected)
    assert captions(tmp_path, photos, prompt=prompt) == [" ".join(words) for words in expected]


@pytest.mark.parametrize("prompt", ["", "a photo"])
@pytest.mark.parametrize("family", ["git", "pix2struct", "vit-gpt2"])
def test_a_prompt_is_the_captions_start_as_in_the_models_own_examples(
    tmp_path, photos, family, prompt
):
    """The bare pipeline ends GIT's prompt in [SEP], and cannot open vit-gpt2."""
    model, processor = WRITERS[family](tmp_path)
    first = "<pad>" if family == "pix2struct" else "<s>"
    start = [tiny_models.WORDS.index(word) for word in [first, *prompt.split()]]
    name = "input_ids" if family == "git" else "decoder_input_ids"
    text = {name: torch.tensor([start])} if prompt else {}
    photos = photos[:2]
    expected = []
    for photo in photos:
        pixels = processor(images=photo, return_tensors="pt")
        new = model.generate(**pixels, **text, max_new_tokens=STEPS)[0, len(start) :]
        ended = tiny_models.WORDS[new[-1]] in ("</s>", "<pad>")
        expected.append((processor.decode(new, skip_special_tokens=True), ended))
    assert any(caption for caption, _ in expected)
    assert captioner(tmp_path, prompt=prompt)(photos, 0) == expected


def test_a_temperature_draws_whatever_the_models_own_top_k(tmp_path, photos):
    tiny_models.write_qwen(tmp_path)
    drawing = captioner(tmp_path, temperature=5)
    draws = [drawing(photos[:1], seed)[0] for seed in (0, 1, 2, 0)]
    assert len({*draws}) == 3 and draws[0] == draws[3]


@pytest.mark.parametrize(("tiles", "tokens"), [(False, 30 * 41), (True, 108 * 144)])
def test_a_phones_photo_is_read_at_one_megapixel(tmp_path, tiles, tokens):
    """A token is 28 by 28 pixels, and the photo has 3,024 by 4,032."""
    tiny_models.write_qwen(tmp_path)
    pictures = captioner(tmp_path, tiles=tiles).processor.image_processor
    size = {"size": pictures.size}
    assert pictures.get_number_of_image_patches(3024, 4032, size) == 4 * tokens


def test_bfloat16_is_the_pipelines_and_keeps_the_rotary_frequencies(tmp_path, photos):
    model, _ = tiny_models.write_llava(tmp_path)
    ours = captioner(tmp_path, precision="bfloat16")
    assert {weight.dtype for weight in ours.model.parameters()} == {torch.bfloat16}
    exact = model.model.language_model.rotary_emb.inv_freq
    assert torch.equal(ours.model.model.language_model.rotary_emb.inv_freq, exact)
    (expected,) = piped(tmp_path, [chat(photos[0])], "bfloat16")
    assert ours(photos[:1], 0)[0][0].split() == expected


@pytest.mark.parametrize(
    ("family", "settings", "right"),
    [
        ("llava", {"temperature": 1}, True),
        ("llava", {"precision": "bfloat16"}, False),
        ("llava-bos", {}, False),
        ("qwen", {}, True),
        ("qwen", {"temperature": 1}, False),
        ("blip", {"prompt": "a"}, True),
        ("git", {}, True),
        ("git", {"prompt": "a"}, False),
        ("florence2", {}, False),
        ("florence2", {"prompt": "<CAPTION>"}, True),
    ],
)
def test_only_wrong_captions_of_the_first_revision_are_outdated(tmp_path, family, settings, right):
    WRITERS[family](tmp_path)
    assert earlier_captions_are_right(tmp_path, ReadyMade(**settings)) == right
