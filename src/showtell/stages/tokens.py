"""Tokens, the vocabulary and length buckets."""

import logging
from itertools import islice
from pathlib import Path
from typing import Any

from showtell.config.model import Text
from showtell.datasets.languages import training_language
from showtell.datasets.marks import is_mark, usual_capitals
from showtell.datasets.words import (
    EOS,
    SPECIALS,
    Vocabulary,
    Wording,
    fit,
    split,
    tokenizer_name,
    wording_of,
)
from showtell.errors import ShowtellError
from showtell.io.files import read_json, write_json
from showtell.io.progress import Progress
from showtell.metrics.tokens import grouped_tokens
from showtell.model_folder.folder import ModelFolder
from showtell.training.batches import Corpus, length_buckets

log = logging.getLogger(__name__)


def run(
    dataset: str,
    text: Text,
    language: str,
    origin: str | None,
    captions: Path,
    out: Path,
    tokenized: bool = False,
) -> None:
    """`origin` is the model folder that is being fine-tuned, whose words keep their numbers."""
    manifest = read_json(captions)
    items = manifest["images"]
    stated = language
    language = training_language(items, stated)
    if language != stated:
        log.info("the captions are not English; words are found by %s", tokenizer_name(language))
    training = [item for item in items if item["split"] == "train"]
    texts = [caption for item in training for caption in item["captions"]]
    wording = wording_of(texts, text, tokenized)
    for item in training:
        item["captions"] = item["captions"][: text.captions_per_image]
    tokens = _words(training, language, wording, text)
    if not tokens:
        raise ShowtellError(
            f"datasets.{dataset} has no training captions. Give it `captions:` and a train split, "
            "or decode it with another set's models through `train_on:`."
        )
    vocabulary, longest = fit([words for group in tokens.values() for words in group], text)
    if origin:
        vocabulary = Vocabulary([*ModelFolder.open(origin).vocabulary.words, *vocabulary.words])

    unfinished = {tuple(words) for words in split(manifest.get("cut_off", []), language, wording)}

    def encode(words: list[str]) -> list[int]:
        # After a caption that we or its teacher cut off, an end token would teach breaking off.
        if len(words) > longest or tuple(words) in unfinished:
            return vocabulary.encode(words[:longest])
        return [*vocabulary.encode(words), EOS]

    encoded = [[encode(words) for words in group] for group in tokens.values()]
    scored = {item["name"]: item["captions"] for item in items if item["split"] != "test"}
    references = grouped_tokens(list(scored.values()), language, tokenized)
    corpus = Corpus(
        words=vocabulary.words,
        max_words=longest,
        language=language,
        images=list(tokens),
        captions=encoded,
        buckets=length_buckets(encoded),
        references=dict(zip(scored, references, strict=True)),
        validation=[item["name"] for item in items if item["split"] == "val"],
        wording=wording,
        capitals=usual_capitals(texts, vocabulary.words) if wording == "sentences" else {},
    )
    log.info("%d words; captions of up to %d", len(vocabulary) - len(SPECIALS), longest)
    stored = dict(vars(corpus))
    if wording == "words":  # runs are found by this file's digest, so it must stay as it was
        del stored["wording"], stored["capitals"]
    write_json(out, stored)


def _words(
    items: list[dict[str, Any]], language: str, wording: Wording, text: Text
) -> dict[str, list[list[str]]]:
    """By image. A caption of nothing but punctuation teaches nothing, and is left out."""
    captions = [caption for item in items for caption in item["captions"]]
    stream = split(captions, language, wording)
    if wording == "tokens" and not text.punctuation:
        stream = ([word for word in words if not is_mark(word)] for words in stream)
    stream = Progress("tokenising", len(captions), "captions").over(stream)
    found = {}
    for item in items:
        if group := [words for words in islice(stream, len(item["captions"])) if words]:
            found[item["name"]] = group
    return found
