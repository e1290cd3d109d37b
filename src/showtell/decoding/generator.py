"""From a batch of features to captions, for the pipeline and the Python API alike."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle, islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from showtell.datasets.words import EOS, PAD, UNK, Vocabulary, join
from showtell.decoding.consensus import NO_RERANKING, SHORTLIST, TEMPERATURE, Consensus, Words
from showtell.decoding.options import Options
from showtell.decoding.signals import Signals
from showtell.errors import ShowtellError
from showtell.figures.attention import Style
from showtell.hardware.kernels import for_inference
from showtell.hardware.memory import Halving
from showtell.metrics.tokens import as_scored
from showtell.model_folder.confidence import ExpectedWords
from showtell.model_folder.familiarity import Familiarity
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.neighbours import FILES, Neighbours, embeddings
from showtell.model_folder.weights import load_net
from showtell.nets.protocol import Images, check_steps
from showtell.nets.vectors import known_vectors
from showtell.nets.words import FrozenWords
from showtell.search.beam import Hypothesis, Selector, TopK, beam_search
from showtell.search.constraints import Constrained
from showtell.search.ensemble import Ensemble
from showtell.search.phrases import RequiredPhrases, says
from showtell.search.repeats import repeats
from showtell.search.sampling import Given, Sampler
from showtell.search.sizing import Shape, images_at_once
from showtell.vision.item_rows import ItemRows, row_counts
from showtell.vision.texts import TextTower

T = TypeVar("T")
Features = Sequence[Sequence[ItemRows]]  # for each member of a model, each item's rows


@dataclass(frozen=True)
class Caption:
    text: str
    words: list[str]
    """Without the end token. Marks are words too, where the model writes any."""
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
    alternatives: list["Caption"] = field(default_factory=list, repr=False, compare=False)
    """The `top` best or drawn captions, this one first."""
    confidence: float | None = None
    """The chance, from 0 to 1, that its CIDEr is at least 0.5. None if the model cannot tell."""
    unfamiliar: bool | None = None
    """Whether the photo is unlike those that the model learnt from. None if it cannot tell."""
    places: np.ndarray | None = None
    """[L], with the `boxes` of an item of several photos: which of them each is in, from 0."""


class CaptionGenerator:
    """A model's networks, ready to search with. It can say `extra_words` where it is made to."""

    def __init__(
        self,
        folder: ModelFolder,
        device: torch.device,
        precision: str = "float32",
        extra_words: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.device = device
        self.settings = folder.card.settings.decode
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
        # Words that training never saw are said only where they are asked for.
        self.banned = [*range(len(folder.vocabulary), len(self.vocabulary))]
        if not self.settings.allow_unknown:
            self.banned.append(UNK)
        self.steps = folder.card.steps(self.settings.steps)
        for net in self.nets:
            check_steps(net, self.steps, f"decode.steps of {folder.path}")
        self.no_repeat = folder.card.repeat_limit(self.settings.no_repeat)
        self.as_scored = partial(
            as_scored, language=folder.card.language, wording=folder.card.wording
        )
        self.halving = Halving("Lower `decode.beam`, `decode.consensus` or the constraints")
        self.consensus = None
        self.tower = None
        self.warnings: list[str] = []
        if self.settings.consensus:
            index = Neighbours.read(folder.checked(*FILES))
            self.consensus = Consensus(index, self.as_scored, folder.card.photos)
            if self.settings.rerank and folder.card.photos > 1:
                self.warnings.append("Nothing was re-ranked: SigLIP matches a text with one photo.")
            elif self.settings.rerank:
                extractor = self.members[0].card.extractor
                self.tower = TextTower(extractor, folder.path, device, precision)
                if not self.tower.reads(self.consensus.language(folder.card.language)):
                    self.tower = None
                    self.warnings.append(NO_RERANKING)
        soft: Style = "smooth" if self.members[0].card.extractor.is_grid else "boxes"
        self.style: Style = "cell" if nets[0].hard_attention else soft  # of attention figures

    def generate(
        self,
        features: Features,
        options: Options = Options(),  # noqa: B008
        required: Sequence[RequiredPhrases] = (),
        needed: int = 0,
        first: int = 0,
    ) -> list[Caption]:
        """`first` counts the images before this batch, so that each image has its own seed."""
        required = required or [{}] * len(features[0])
        # The search keeps a beam for each subset of an image's constraints.
        beams = self.width(options) * 2 ** max(map(len, required), default=0)
        beams = max(beams, self.settings.consensus)

        def search(part: slice) -> list[Caption]:
            captions = []
            arrays = [member[part] for member in features]
            wanted = required[part]
            found = self._hypotheses(arrays, options, wanted, needed, first + part.start)
            for group, rows, phrases in zip(found, arrays[0], wanted, strict=True):
                read = sum(row_counts(rows, self.nets[0].rows))
                written = [self._caption(each, read, phrases, needed) for each in group]
                if fit := self.folder.confidence:
                    written = self.signals(fit.photos, fit.words).judged(rows, written, fit.odds)
                captions.append(replace(written[0], alternatives=written))
            return captions

        return self._in_batches(search, features, beams)

    def signals(self, photos: Familiarity, words: ExpectedWords) -> Signals:
        summary = self.members[0].card.extractor.has_summary
        return Signals(photos, words, self.folder.vocabulary, self.as_scored, summary, self.tower)

    def width(self, options: Options) -> int:
        """How many beams or samples an image has."""
        beam = int(options.top if options.sample else options.beam or self.settings.beam)
        if options.top > beam:
            raise ShowtellError(
                f"a beam of {beam} cannot give the top {options.top}. Raise the beam, or sample."
            )
        return beam

    def images_at_once(self, rows: Sequence[int], beams: int) -> int:
        """`rows` has, for each network, the most that it reads of an item."""
        cards = [member.card for member in self.members]
        shapes = [
            Shape(card.settings.network, most, card.features, len(self.vocabulary))
            for card, most in zip(cards, rows, strict=True)
        ]
        return images_at_once(self.device, shapes, beams, self.steps)

    def _in_batches(
        self, search: Callable[[slice], list[T]], features: Features, beams: int
    ) -> list[T]:
        rows = [
            max((sum(row_counts(item, net.rows)) for item in items), default=1)
            for net, items in zip(self.nets, features, strict=True)
        ]
        return self.halving.run(search, len(features[0]), self.images_at_once(rows, beams))

    def _search(self, features: Features, selector: Selector, **how: Any) -> list[list[Hypothesis]]:
        images = [
            Images.pad(arrays, net.rows).to(self.device)
            for net, arrays in zip(self.nets, features, strict=True)
        ]
        penalty = self.settings.length_penalty
        how = {"steps": self.steps, "length_penalty": penalty, "no_repeat": self.no_repeat} | how
        count = len(features[0])
        device = self.device
        found = beam_search(
            Ensemble(self.nets), images, count=count, device=device, selector=selector, **how
        )
        if any(math.isnan(each.log_prob) for group in found for each in group):
            raise ShowtellError(
                f"{self.folder.path} gives NaN. Its weights are damaged, or the features are far "
                "larger than those that it was trained on."
            )
        return found

    def _hypotheses(
        self,
        features: Features,
        options: Options,
        required: Sequence[RequiredPhrases],
        needed: int,
        first: int,
    ) -> list[list[Hypothesis]]:
        beam = self.width(options)
        sayable = [[*filter(None, map(self._encode, wanted.values()))] for wanted in required]
        selector: Selector = TopK(self.banned)
        if options.sample:
            seeds = [
                None if options.seed is None else [options.seed, first + i]
                for i in range(len(required))
            ]
            selector = self._sampler(seeds, beam, options.temperature, options.top_p)
        elif any(sayable):
            selector = Constrained(sayable, needed, self.banned, self.device)
        explain = bool(options.attention)
        top = int(options.top)
        if options.sample or not self.consensus:
            return self._search(features, selector, beam=beam, n_best=top, explain=explain)
        beams = self._search(features, selector, beam=beam, n_best=beam)
        ranked = list(self._by_consensus(features, beams, required, needed))
        if self.settings.less_likely is not None:
            ranked = list(self._only_likely(features, beams, ranked, self.settings.less_likely))
        each = zip(ranked, beams, self._embeddings(features), strict=True)
        chosen = [self._best_first(expected, found, photo)[:top] for expected, found, photo in each]
        return self.follow(features, chosen, explain)

    def _by_consensus(
        self,
        features: Features,
        beams: list[list[Hypothesis]],
        required: Sequence[RequiredPhrases],
        needed: int,
    ) -> Iterator[dict[Words, float]]:
        """Each image's candidates, best first. Its draws have a fixed seed, so it is repeatable."""
        assert self.consensus
        count = self.settings.consensus
        sampler = self._sampler([0] * len(beams), count, TEMPERATURE)
        drawn = self._search(features, sampler, beam=count, n_best=count)
        nearest = self.consensus.nearest(self._embeddings(features))
        for found, samples, near, wanted in zip(beams, drawn, nearest, required, strict=True):

            def allowed(words: Words, wanted: RequiredPhrases = wanted) -> bool:
                said = sum(says(words, phrases) for phrases in wanted.values())
                is_whole = len(words) < self.steps and not repeats(words, self.no_repeat)
                return is_whole and said >= min(needed, len(wanted))

            searched = [self._words(hypothesis) for hypothesis in found]
            sampled = [self._words(hypothesis) for hypothesis in samples]
            candidates = [words for words in searched + sampled if allowed(words)]
            yield self.consensus.rank(candidates, sampled, near, allowed)

    def _only_likely(
        self,
        features: Features,
        beams: list[list[Hypothesis]],
        ranked: list[dict[Words, float]],
        margin: float,
    ) -> Iterator[dict[Words, float]]:
        """Those of each image's best that the network finds nearly as likely as its beam's pick."""
        shortlists = [
            [*map(self.with_end, islice(expected, SHORTLIST))] or [found[0].ids]
            for expected, found in zip(ranked, beams, strict=True)
        ]
        followed = self.follow(features, shortlists)
        for expected, shortlist, found in zip(ranked, followed, beams, strict=True):
            least = _log_prob_a_word(found[0]) - margin
            likely = {self._words(each) for each in shortlist if _log_prob_a_word(each) >= least}
            yield {words: cider for words, cider in expected.items() if words in likely}

    def _best_first(
        self, expected: dict[Words, float], found: list[Hypothesis], photo: np.ndarray
    ) -> list[list[int]]:
        assert self.consensus
        order = [*expected]
        if self.tower and len(best := order[: self.settings.rerank]) > 1:
            order = self.consensus.reranked(expected, self.tower([*map(join, best)]), photo)
        # The rest of the beam comes last, as the search had it: cut off, or without a forced word.
        searched = [self._words(hypothesis) for hypothesis in found]
        return [self.with_end(words) for words in dict.fromkeys(order + searched)]

    def _embeddings(self, features: Features) -> np.ndarray:
        return embeddings(features[0], self.members[0].card.extractor.has_summary)

    def _words(self, hypothesis: Hypothesis) -> Words:
        return tuple(self.vocabulary.decode(i for i in hypothesis.ids if i != EOS))

    def with_end(self, words: Sequence[str]) -> list[int]:
        """As in the search, a caption that fills all its steps has no end token."""
        ids = self.vocabulary.encode(words)
        return ids if len(words) == self.steps else [*ids, EOS]

    def _sampler(
        self, seeds: Sequence[Any], count: int, temperature: float, top_p: float = 1
    ) -> Sampler:
        draws = [
            np.random.default_rng(seed).random((self.steps, count), np.float32) for seed in seeds
        ]
        uniforms = torch.from_numpy(1 - np.stack(draws)).to(self.device)  # above 0
        return Sampler(uniforms, self.banned, float(temperature), float(top_p))

    def follow(
        self, features: Features, captions: Sequence[Sequence[list[int]]], explain: bool = False
    ) -> list[list[Hypothesis]]:
        """The log-probability and attention of each image's given captions, in their order."""
        beam = max(map(len, captions), default=1)

        def search(part: slice) -> list[list[Hypothesis]]:
            groups = captions[part]
            filled = [torch.tensor(ids) for group in groups for ids in islice(cycle(group), beam)]
            words = pad_sequence(filled, True, PAD).unflatten(0, (-1, beam)).to(self.device)
            arrays = [member[part] for member in features]
            how = {"steps": words.size(2), "no_repeat": 0, "explain": explain}
            found = self._search(arrays, Given(words), beam=beam, n_best=beam, **how)
            return [_in_order(*pair) for pair in zip(found, groups, strict=True)]

        return self._in_batches(search, features, beam)

    def _encode(self, phrases: Sequence[Sequence[str]]) -> list[tuple[int, ...]]:
        encoded = (tuple(self.vocabulary.encode(phrase)) for phrase in phrases)
        return [ids for ids in encoded if UNK not in ids]

    def _caption(
        self, best: Hypothesis, rows: int, wanted: RequiredPhrases, needed: int
    ) -> Caption:
        kept = [
            i
            for i, word in enumerate(best.ids)
            if word != EOS
            and not (self.settings.collapse_repeats and i and word == best.ids[i - 1])
        ]
        words = self.vocabulary.decode(best.ids[i] for i in kept)
        unsaid = [name for name, phrases in wanted.items() if not says(words, phrases)]
        enough = len(wanted) - len(unsaid) >= needed
        arrays: dict[str, Any] = {key: x[kept].numpy() for key, x in best.explanation.items()}
        if "attention" in arrays:
            arrays["attention"] = arrays["attention"][:, :rows]
        ended = EOS in best.ids
        text = self.folder.card.text_of(words)
        return Caption(text, words, best.log_prob, ended, [] if enough else unsaid, **arrays)

    def with_boxes(self, caption: Caption, boxes: Sequence[np.ndarray]) -> Caption:
        """`boxes` has an array for each photo of the caption's item."""
        if caption.attention is None:
            return caption
        read = [rows[: self.nets[0].rows] for rows in boxes]
        places = np.repeat(np.arange(len(read)), row_counts(read)) if len(read) > 1 else None
        others = [self.with_boxes(other, boxes) for other in caption.alternatives]
        return replace(caption, boxes=np.concatenate(read), places=places, alternatives=others)


def _in_order(found: list[Hypothesis], given: Sequence[list[int]]) -> list[Hypothesis]:
    """The search sorts its captions, and gives up on those that the network rules out."""
    by_ids = {tuple(hypothesis.ids): hypothesis for hypothesis in found}
    return [by_ids.get(tuple(ids)) or Hypothesis(ids, -math.inf, {}) for ids in given]


def _log_prob_a_word(hypothesis: Hypothesis) -> float:
    return hypothesis.log_prob / len(hypothesis.ids)
