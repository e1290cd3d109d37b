"""What training minimises: cross-entropy, hard attention's bound, and self-critical reward."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from showtell.config.model import Scst, Train
from showtell.datasets.items import most_photos
from showtell.datasets.words import EOS, SPECIALS, UNK, Vocabulary
from showtell.decoding.consensus import Consensus
from showtell.metrics.cider import CiderD
from showtell.model_folder.neighbours import Neighbours
from showtell.nets.protocol import Captions, Images, TeacherForced, Trainable
from showtell.search.beam import Selector, TopK, beam_search
from showtell.search.sampling import Sampler

SCST_SCALE = 20  # the authors divide log p by their search's 20 steps


class Share(NamedTuple):
    """The fraction of a whole step that one process has."""

    images: float = 1
    captions: float = 1
    words: float = 1


class Batch(NamedTuple):
    names: list[str]
    images: Images
    captions: Captions | None
    share: Share = Share()
    last_rows: Tensor | None = None  # [B, photos], for `drop_rows`


class Outcome(NamedTuple):
    loss: Tensor
    shown: Tensor  # on the training curve: the loss for each word, or the reward


class CrossEntropy(nn.Module):
    """-log p(y|a) + lambda Σ_i (1 - Σ_t alpha_ti)², eq. (14) of Show, Attend and Tell."""

    def __init__(self, settings: Train) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, net: Trainable, batch: Batch) -> Outcome:
        assert batch.captions
        return self._outcome(net(batch.images, batch.captions), batch.images, batch.captions)[0]

    def _outcome(
        self, forced: TeacherForced, images: Images, captions: Captions
    ) -> tuple[Outcome, Tensor]:
        """Also returns each word's loss, [N]."""
        smoothing = self.settings.label_smoothing
        losses = cross_entropy(
            forced.logits.float(), captions.targets, reduction="none", label_smoothing=smoothing
        )
        total = losses.sum()
        if self.settings.attention_penalty:
            assert forced.attention is not None
            coverage = captions.unpack(forced.attention).sum(2)  # [B, K, L]
            real = images.mask[:, None] & _present(captions)[..., None]
            total = total + self.settings.attention_penalty * ((1 - coverage) ** 2 * real).sum()
        return Outcome(total / self._count(captions), losses.detach().mean()), losses

    def _count(self, captions: Captions) -> Tensor | int:
        by_words = self.settings.mean_over == "words"
        return len(captions.targets) if by_words else _present(captions).sum()


def _present(captions: Captions) -> Tensor:
    """[B, K]: images with fewer captions than their neighbours have empty places."""
    return captions.unpack(torch.ones_like(captions.targets))[..., 0] > 0


class HardAttention(CrossEntropy):
    """Eqs. (10) to (12): log p(y|s,a) + lambda_r (log p(y|s,a) - b) log p(s|a) + lambda_e H[s]."""

    baseline: Tensor

    def __init__(self, settings: Train) -> None:
        super().__init__(settings)
        self.register_buffer("baseline", torch.zeros(()))

    def forward(self, net: Trainable, batch: Batch) -> Outcome:
        """The batch holds each caption once for each of its N samples."""
        images = batch.images
        captions = batch.captions
        settings = self.settings
        assert captions
        sample = torch.rand(len(images.mask), device=images.mask.device) >= settings.expectation
        forced = net(images, captions, sample)
        assert forced.attention is not None and forced.chosen is not None
        (loss, shown), losses = self._outcome(forced, images, captions)

        likelihood = -captions.unpack(losses.detach()).sum(2)  # [B, K]
        path = captions.unpack(forced.chosen).sum(2)  # 0 where the expectation was taken
        reinforce = ((likelihood - self.baseline) * path).sum()
        entropy = -(forced.attention * forced.attention.clamp(min=1e-12).log()).sum()
        # Moved only now: a baseline that had seen these samples would bias the gradient.
        self.baseline.lerp_(likelihood.sum() / _present(captions).sum(), 0.1)
        gain = settings.reinforce * reinforce + settings.entropy * entropy
        return Outcome(loss - gain / self._count(captions), shown)


class SelfCritical(nn.Module):
    """-1/k Σ_i (r(w_i) - b) log p(w_i), over a beam w whose mean reward is b: M2's eq. (10).

    The search keeps no graph; one teacher-forced pass over its captions gives the gradient.
    That lowers a poor caption partly in favour of words that no search takes, such as <unk>, and
    at a high rate the probability drains away to them. Drawn captions are scored without those.
    """

    def __init__(
        self,
        settings: Scst,
        steps: int,
        vocabulary: Vocabulary,
        references: dict[str, list[str]],
        as_scored: Callable[[Sequence[str]], Sequence[str]] = list,
        embeddings: np.ndarray | None = None,
    ) -> None:
        """`embeddings` are those of the images of `references`, for `settings.neighbours`."""
        super().__init__()
        self.settings = settings
        self.steps = steps
        self.vocabulary = vocabulary
        self.references = references
        self.as_scored = as_scored
        documents = (self._references(name) for name in references)
        if settings.reward_documents == "captions":
            documents = ([caption] for captions in documents for caption in captions)
        self.cider = CiderD(documents)
        self.consensus = None
        if embeddings is not None:
            texts = [[*map(" ".join, self._references(name))] for name in references]
            self.consensus = Consensus(
                Neighbours(embeddings, texts), photos=most_photos(references)
            )
            self.places = {name: place for place, name in enumerate(references)}

    def _references(self, name: str) -> list[list[str]]:
        end = [SPECIALS[EOS]] if self.settings.reward_end else []
        return [reference.split() + end for reference in self.references[name]]

    def rewards(self, name: str, beam: Sequence[list[int]]) -> list[float]:
        counted = ([i for i in ids if i != EOS or self.settings.reward_end] for ids in beam)
        captions = [self.as_scored(self.vocabulary.decode(ids)) for ids in counted]
        own = self.cider.scores(captions, self._references(name))
        if not self.consensus:
            return own
        others = self.consensus.by_the_others(self.places[name], captions)
        share = self.settings.neighbours
        return [(1 - share) * a + share * b for a, b in zip(own, others, strict=True)]

    def forward(self, net: Trainable, batch: Batch) -> Outcome:
        device = batch.images.mask.device
        width = self.settings.beam
        selector: Selector = TopK()
        if temperature := self.settings.temperature:
            uniforms = 1 - torch.rand(len(batch.names), self.steps, width, device=device)
            selector = Sampler(uniforms, [UNK], temperature)
        found = beam_search(
            net.train(False),
            batch.images,
            count=len(batch.names),
            device=device,
            beam=width,
            steps=self.steps,
            n_best=width,
            selector=selector,
        )
        torch.clear_autocast_cache()  # the weights that the search cast carry no gradient
        beams = [[hypothesis.ids for hypothesis in beam] for beam in found]
        captions = Captions.pad(beams).to(device)
        advantage = np.zeros(captions.inputs.shape[:2], np.float32)
        mean = 0.0
        for row, name, beam in zip(advantage, batch.names, beams, strict=True):
            rewards = np.array(self.rewards(name, beam))
            row[: len(beam)] = (rewards - rewards.mean()) / len(beam)
            mean += float(rewards.mean()) / len(beams)
        logits = net.train()(batch.images, captions).logits.float()
        if temperature:  # the distribution that they were drawn from
            never = torch.arange(logits.size(1), device=device) < EOS  # <unk>, <pad> and <bos>
            logits = logits.masked_fill(never, -torch.inf) / temperature
        losses = captions.unpack(cross_entropy(logits, captions.targets, reduction="none")).sum(2)
        weights = torch.from_numpy(advantage).to(device, non_blocking=True)
        loss = (weights * losses).sum() / (len(beams) * SCST_SCALE)
        if weight := self.settings.cross_entropy:
            # The trainer weighs each process by its images, but this term is a mean over words.
            if batch.share.images:
                weight *= batch.share.words / batch.share.images
            loss = loss + weight * CrossEntropy(Train())(net, batch).loss
        return Outcome(loss, torch.tensor(mean))
