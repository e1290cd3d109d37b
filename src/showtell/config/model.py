"""Settings of a model: its network, words, two training stages and search."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    field_validator,
    model_serializer,
    model_validator,
)

from showtell.config.choices import Precision
from showtell.config.network_file import split_source
from showtell.config.section import Amount, Auto, Count, Rate, Section, Several, Share, Whole

MAX_STEPS = 256
MAX_BEAM = 1000
MAX_CONSTRAINTS = 4  # the search keeps a beam for each subset of them
Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]
NoRepeat = Annotated[int, Field(ge=0, le=MAX_STEPS)] | Auto
Beam = Annotated[int, Field(ge=1, le=MAX_BEAM)]

# How a run is done, not what it gives: so it is in no key, model folder or report.
Processes = Annotated[int, Field(ge=1, exclude=True)]


class Attend(Section):
    takes_attention_penalty: ClassVar[bool] = True
    kind: Literal["attend"] = "attend"
    """Show, Attend and Tell."""
    attention: Literal["soft", "hard"] = "soft"
    """A weighted mean of the rows, or one sampled row."""
    embedding: Count = 512
    """Width of a word and of the deep output."""
    lstm: Count = 1800
    """Width of the LSTM."""
    attention_width: Count = 512
    """Width of the attention MLP."""
    dropout: Rate = 0.5
    """On the initial layer, the hidden state and the deep output."""
    rows: Count | None = None
    """Read only an image's first regions. A backbone's grid is read whole."""
    normalize: bool = False
    """Layer-normalise each row first, which the paper does not."""

    def with_all_rows(self) -> Self:
        return self.model_copy(update={"rows": None})


class Meshed(Section):
    takes_attention_penalty: ClassVar[bool] = False
    kind: Literal["meshed"] = "meshed"
    """The Meshed-Memory Transformer."""
    width: Count = 512
    """d in the paper."""
    heads: Count = 8
    """Attention heads."""
    feedforward: Count = 2048
    """Inner width of the feed-forward layers."""
    encoder_layers: Count = 3
    """N in the paper."""
    decoder_layers: Count = 3
    """Layers of the decoder."""
    memory: Whole = 40
    """Learned rows in each encoder layer; 0 for none."""
    connection: Literal["sigmoid", "softmax", "one-to-one", "last"] = "sigmoid"
    """The mesh with either gate, layer i to layer i, or the last encoder layer alone."""
    dropout: Rate = 0.1
    """After the stem and in every sublayer."""
    rows: Count | None = 50
    """Read only an image's first regions. A backbone's grid is read whole."""
    scale_words: bool = False
    """Multiply word embeddings by √d, so that the positions do not drown them at first."""
    unmasked: bool = False
    """Pad to `rows` with zeros and attend to them, as the authors' checkpoints expect."""
    positions: Count = MAX_STEPS + 1
    """Rows of the position table."""
    random_positions: bool = False
    """Fill that table with frozen Xavier values, as the authors' code does, not with sinusoids."""

    def with_all_rows(self) -> Self:
        return self.model_copy(update={"rows": None, "unmasked": False})  # nothing is padded

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError(f"width {self.width} must be even and a multiple of heads")
        if self.connection == "one-to-one" and self.encoder_layers != self.decoder_layers:
            raise ValueError("one-to-one needs as many encoder_layers as decoder_layers")
        if self.unmasked and not self.rows:
            raise ValueError("unmasked needs `rows:`")
        return self


class Own(Section):
    takes_attention_penalty: ClassVar[bool] = False
    rows: ClassVar[None] = None
    kind: Literal["own"] = "own"
    """[A network of your own](experiments.md#your-own-network); `source` implies it."""
    source: str
    """Its file and class, such as `mine.py:MyDecoder`."""
    options: dict[str, Any] = {}
    """Keyword arguments for that class."""

    def with_all_rows(self) -> Self:
        return self

    @field_validator("source")
    @classmethod
    def _names_a_class(cls, source: str) -> str:
        split_source(source)
        return source

    @field_validator("options", mode="before")
    @classmethod
    def _with_numbers(cls, value: Any) -> Any:
        """`1e-4` and `0.10` reach us as text, and no type says that they are numbers."""
        if isinstance(value, dict):
            return {key: cls._with_numbers(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [*map(cls._with_numbers, value)]
        if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d*)", value):
            return int(value)
        decimal = r"[-+]?(\d*\.\d+|\d+\.|\d+(?=[eE]))([eE][-+]?\d{1,2})?"
        return float(value) if isinstance(value, str) and re.fullmatch(decimal, value) else value


def _with_kind(network: Any) -> Any:
    if isinstance(network, dict) and "source" in network:
        return {"kind": "own"} | network
    return network


class Text(Section):
    min_count: Count | Auto = 5
    """Words rarer than this in training are unknown. `auto` is 1 to 5, by the data's size."""
    vocabulary: Count | None = None
    """Keep only this many of the commonest words."""
    max_words: Annotated[int, Field(ge=1, lt=MAX_STEPS)] | Auto = 53
    """Training captions are cut here. `auto` leaves 99% whole."""
    captions_per_image: Count | None = None
    """Train on only the first captions of each image."""
    punctuation: bool | Auto = "auto"
    """Keep marks as words, and [write sentences](own-data.md#sentences-and-loops) with them."""


class Train(Section):
    epochs: Count | Auto = 100
    """At most. `auto` gives small data more of them."""
    patience: Count | None = 5
    """Stop after this many epochs without a better validation score."""
    select_by: Literal["cider", "bleu"] = "cider"
    """That score. BLEU is BLEU-4 without the brevity penalty."""
    beam: Beam = 5
    """For validation, in both stages. Keep it equal to `decode.beam`."""
    length_penalty: Amount | None = None
    """For validation; by default `decode`'s. Once it is set, changing `decode`'s trains nothing."""
    no_repeat: NoRepeat | None = None
    """The same for `decode.no_repeat`."""
    batch: Count = 50
    """Captions a step."""
    processes: Processes = 1
    """GPUs or CPU processes that [share each step](clusters.md#several-gpus)."""
    batching: Literal["image", "length", "caption"] = "image"
    """An image with all its captions, captions of one length, or any captions."""
    mean_over: Literal["words", "captions"] = "words"
    """What a step's summed loss is divided by."""
    optimizer: Literal["adam", "rmsprop"] = "adam"
    """RMSProp is centred, with decay 0.95 and momentum 0.9."""
    rate: Annotated[float, Field(gt=0)] = 2e-4
    """The peak learning rate; under `noam`, a factor on the paper's formula."""
    schedule: Literal["constant", "noam", "cosine"] = "constant"
    """How the rate moves after the warm-up."""
    warmup: Whole | Auto = 0
    """Steps. `auto` is a twentieth of all."""
    beta2: Rate = 0.999
    """Adam's."""
    weight_decay: Amount = 0
    """Decoupled under Adam."""
    clip: Annotated[float, Field(gt=0)] | None = None
    """A limit on the gradient's norm."""
    label_smoothing: Rate = 0
    """The share of each target that is spread over all words."""
    drop_rows: Rate = 0
    """The share of each image's rows that a step leaves out at random. The last row stays."""
    average: Rate = 0
    """Validate and publish a moving average of the weights, with this decay."""
    attention_penalty: Amount = 0
    """Lambda of the doubly stochastic penalty, for Show, Attend and Tell."""
    reinforce: Amount = 0.5
    """Hard attention: lambda_r."""
    entropy: Amount = 0.13
    """Hard attention: lambda_e."""
    expectation: Share = 0.5
    """Hard attention: the share of images that use the expectation."""
    samples: Count = 1
    """Hard attention: paths sampled for each caption."""
    precision: Precision | Auto = "auto"
    """`auto` is mixed bfloat16 where the hardware has it."""


class Scst(Section):
    epochs: Whole = 0
    """At most; 0 leaves the stage out."""
    patience: Count | None = 5
    """Stop after this many epochs without a better validation CIDEr."""
    batch: Count = 10
    """Images a step."""
    processes: Processes = 1
    """As in `train`."""
    beam: Annotated[int, Field(ge=2, le=MAX_BEAM)] = 5
    """Captions an image."""
    temperature: Amount = 0
    """Above 0 they are drawn, which is steady at a high rate. At 0 they are a beam, as in M2."""
    steps: Steps | Auto = "auto"
    """As in `decode`."""
    rate: Annotated[float, Field(gt=0)] = 5e-6
    """Adam's learning rate, at its peak."""
    schedule: Literal["constant", "cosine"] = "constant"
    """How the rate moves."""
    cross_entropy: Amount = 0
    """Add the references' loss for each word, with this weight. The paper adds none."""
    average: Rate = 0
    """As in `train`."""
    drop_rows: Rate = 0
    """As in `train`."""
    neighbours: Share = 0
    """This share of the reward comes from the nearest other training photos' captions."""
    reward_end: bool = True
    """Count the end token in the reward, so that breaking off does not pay."""
    reward_documents: Literal["images", "captions"] = "images"
    """What the reward's document frequencies count: images, as CIDEr does, or single captions."""
    precision: Precision | Auto = "auto"
    """As in `train`."""


class Constraints(Section):
    detector: str
    """The extractor whose classes must be said."""
    most: Annotated[int, Field(ge=1, le=MAX_CONSTRAINTS)] = 3
    """Classes taken from an image, best first."""
    needed: Count = 2
    """How many of them a caption must name."""
    confidence: Share = 0.5
    """Weaker detections are passed over."""
    ignore: Several[str] = ["person"]
    """Classes that are never forced."""


class Decode(Section):
    beam: Beam = 5
    """The beam's width."""
    steps: Steps | Auto = "auto"
    """Words at most, with the end token. `auto` follows `text.max_words`."""
    length_penalty: Amount = 0
    """Rank finished captions by log-probability / length to this power."""
    no_repeat: NoRepeat = "auto"
    """Never say this many words in a row twice; 0 for no limit. `auto` sets one for long texts."""
    collapse_repeats: bool = False
    """Write a word that is repeated in a row once."""
    allow_unknown: bool = False
    """Let the search write `<unk>`."""
    glimpse: Literal["expectation", "argmax", "sample"] = "expectation"
    """Where hard attention looks."""
    precision: Precision = "float32"
    """Of the pipeline's decoding. See [what it costs](performance.md#bfloat16)."""
    constraints: Constraints | None = None
    """Force detected objects into the caption."""
    consensus: Annotated[int, Field(ge=0, le=MAX_BEAM)] = 0
    """Draw this many captions beside the beam's, and choose among all by expected CIDEr."""
    less_likely: Amount | None = None
    """With `consensus`, how far a choice's log-probability a word may lie below the beam's best."""
    rerank: Whole = 0
    """With `consensus`, a SigLIP extractor's text tower then reorders this many of the best."""


class ReadyMade(Section):
    """All that a `pretrained:` model reads of its settings."""

    prompt: str = ""
    begin: str = ""
    temperature: float = 0
    tiles: bool = False
    seed: int = 0
    beam: int = 1
    steps: int = 48
    precision: Precision = "float32"


READY_MADE = ("prompt", "begin", "temperature", "tiles")
# The kinds of model that train nothing, and what else each reads.
UNTRAINED = {"nearest": {"extractor"}, "pretrained": {*READY_MADE, "decode"}, "predictions": set()}
NetworkSettings = Annotated[
    Attend | Meshed | Own, Field(discriminator="kind"), BeforeValidator(_with_kind)
]


class Model(Section):
    extractor: str | None = None
    """Whose features it reads."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """`{model}-seed7` sets it to 7."""
    network: NetworkSettings | None = None
    """One of the two networks, or your own."""
    word_vectors: str | None = None
    """Frozen word vectors: a GloVe-format file or URL, or a Hugging Face text model."""
    text: Text = Text()
    """The vocabulary and the training captions."""
    train: Train = Train()
    """Cross-entropy training."""
    scst: Scst = Scst()
    """Self-critical training."""
    decode: Decode = Decode()
    """The search."""
    init_from: str | None = None
    """Fine-tune this model folder. Its network is kept, and its vocabulary grows."""
    weights: str | None = None
    """Only decode, with this model folder."""
    ensemble: list[str] = []
    """Average the log-probabilities of these models."""
    nearest: Count | None = None
    """Train nothing: choose among the captions of this many nearest training photos."""
    pretrained: str | None = None
    """Train nothing: caption with this transformers model, by its Hugging Face name or folder."""
    predictions: str | None = None
    """Train nothing: take another system's captions from this file."""
    prompt: str = ""
    """What `pretrained` is asked; or, if it is no chat model, the words that it goes on from."""
    begin: str = ""
    """The first words of a chat model's answer. `A` keeps it from opening with "In this image"."""
    temperature: Amount = 0
    """Above 0, `pretrained` draws its caption, so each seed gives another."""
    tiles: bool = False
    """Let `pretrained` read a photo tile by tile, or beyond a megapixel: many times slower."""

    @model_serializer(mode="wrap")
    def _without_unused_kinds(self, dump: Any) -> dict[str, Any]:
        unused = (*UNTRAINED, *READY_MADE)
        return {key: value for key, value in dump(self).items() if value or key not in unused}

    @property
    def has_folder(self) -> bool:
        return not self.untrained

    @property
    def untrained(self) -> str | None:
        return next((kind for kind in UNTRAINED if getattr(self, kind)), None)

    @property
    def source(self) -> str | None:
        """Of a user's network."""
        return self.network.source if isinstance(self.network, Own) else None

    def reads(self, key: str) -> bool:
        """Whether the settings under a top-level key can change its captions."""
        if self.untrained:
            return key in {self.untrained, *UNTRAINED[self.untrained]}
        if self.weights:
            return key in ("decode", "weights", "extractor")
        if self.ensemble:
            return key in ("decode", "ensemble")
        return key not in (*UNTRAINED, *READY_MADE)

    @property
    def ready_made(self) -> ReadyMade:
        """Of `decode`, only what is stated: its defaults are for our own networks."""
        stated = self.decode.model_dump(exclude_unset=True).items()
        search = {key: value for key, value in stated if value != "auto"}
        seed = self.seed if self.temperature else 0
        return ReadyMade(**self.only(*READY_MADE), seed=seed, **search)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if [bool(self.init_from), bool(self.weights), bool(self.ensemble)].count(True) > 1:
            raise ValueError("`init_from:`, `weights:` and `ensemble:` exclude each other")
        if not self.has_folder:
            return self._is_untrained()
        if given := [key for key in READY_MADE if getattr(self, key)]:
            raise ValueError(f"`{given[0]}:` is for a `pretrained:` model")
        if not (self.network or self.weights or self.ensemble):
            raise ValueError("give it a `base:`, such as m2-small, or a `network:`")
        if not (self.extractor or self.ensemble):
            raise ValueError("give it an `extractor:`")
        if (
            self.train.attention_penalty
            and self.network
            and not self.network.takes_attention_penalty
        ):
            raise ValueError("train.attention_penalty belongs to Show, Attend and Tell; make it 0")
        if self.source and self.word_vectors:
            raise ValueError("`word_vectors:` are for the built-in networks")
        return self

    def _is_untrained(self) -> Self:
        unread = sorted(key for key in self.model_fields_set - {"seed"} if not self.reads(key))
        unread += sorted(self.decode.model_fields_set - {"beam", "steps", "precision"})
        if unread:
            raise ValueError(f"a `{self.untrained}:` model does not read {', '.join(unread)}")
        if self.nearest and not self.extractor:
            raise ValueError("give it an `extractor:`")
        return self


def epoch_count(epochs: int | Auto, steps_per_epoch: float) -> int:
    """`auto` aims at 1,200 steps, in 8 to 30 epochs."""
    return min(max(round(1200 / steps_per_epoch), 8), 30) if epochs == "auto" else epochs
