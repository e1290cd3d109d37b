"""Tokens, the vocabulary and length buckets."""

import logging
from itertools import islice
from pathlib import Path

from showtell.config.model import Text
from showtell.datasets.words import EOS, SPECIALS, Vocabulary, fit, tokenize
from showtell.errors import ShowtellError
from showtell.io.files import read_json, write_json
from showtell.io.progress import Progress
from showtell.metrics.tokens import plain_tokens
from showtell.model_folder.folder import ModelFolder
from showtell.training.batches import Corpus, length_buckets

log = logging.getLogger(__name__)


def run(
    dataset: str, text: Text, language: str, origin: str | None, captions: Path, out: Path
) -> None:
    """`origin` is the model folder that is being fine-tuned, whose words keep their numbers."""
    items = read_json(captions)["images"]
    training = [item for item in items if item["split"] == "train"]
    for item in training:
        del item["captions"][text.captions_per_image or len(item["captions"]) :]
    raw = [item["captions"] for item in training]
    progress = Progress("tokenising", sum(map(len, raw)), "captions")
    stream = progress.over(tokenize((caption for group in raw for caption in group), language))
    # A caption of nothing but punctuation teaches nothing.
    tokens = {
        i["name"]: [*filter(None, islice(stream, len(g)))]
        for i, g in zip(training, raw, strict=True)
    }
    tokens = {name: group for name, group in tokens.items() if group}
    if not tokens:
        raise ShowtellError(
            f"datasets.{dataset} has no training captions. Give it `captions:` and a train split, "
            "or decode it with another set's models through `train_on:`."
        )
    vocabulary, longest = fit([words for group in tokens.values() for words in group], text)
    if origin:
        vocabulary = Vocabulary([*ModelFolder.open(origin).vocabulary.words, *vocabulary.words])

    def encode(words: list[str]) -> list[int]:
        # A caption that is cut off gets no end token, which would teach breaking off.
        return vocabulary.encode(words[:longest]) + [EOS] * (len(words) <= longest)

    encoded = [[*map(encode, group)] for group in tokens.values()]
    scored = [item for item in items if item["split"] != "test"]
    references = iter(plain_tokens((c for item in scored for c in item["captions"]), language))
    corpus = Corpus(
        words=vocabulary.words,
        max_words=longest,
        language=language,
        images=list(tokens),
        captions=encoded,
        buckets=length_buckets(encoded),
        references={i["name"]: [*islice(references, len(i["captions"]))] for i in scored},
        validation=[item["name"] for item in items if item["split"] == "val"],
    )
    log.info("%d words; captions of up to %d", len(vocabulary) - len(SPECIALS), longest)
    write_json(out, vars(corpus))
