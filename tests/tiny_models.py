"""transformers models with random weights, which the tests build for themselves."""

import json
from pathlib import Path

import tokenizers
import torch
import transformers

from showtell.datasets.scenes import COLOURS, SHAPES

WORDS = ["<unk>", "<pad>", "<s>", "</s>", "<image>", "a", "photo", "depicts", *COLOURS, *SHAPES]
SIZE = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
TEXT = SIZE | {"vocab_size": len(WORDS), "pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3}
VISION = SIZE | {"image_size": 32, "patch_size": 16, "initializer_range": 1.0}


def tokenizer(template="$A"):
    words = tokenizers.models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>")
    inner = tokenizers.Tokenizer(words)
    inner.normalizer = tokenizers.normalizers.Lowercase()
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    marks = [("<s>", 2), ("</s>", 3)]
    inner.post_processor = tokenizers.processors.TemplateProcessing(template, special_tokens=marks)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens={"image_token": "<image>"},
    )


def _saved(folder, kind, config, processor):
    torch.manual_seed(0)
    (model := kind(config).eval()).save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def _pictures():
    return transformers.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32)


def write_clip(folder):
    text = TEXT | {"max_position_embeddings": 40, "initializer_factor": 5.0}
    config = transformers.CLIPConfig(text_config=text, vision_config=VISION, projection_dim=4)
    processor = transformers.CLIPProcessor(_pictures(), tokenizer("<s> $A </s>"))
    return _saved(folder, transformers.CLIPModel, config, processor)


def write_siglip(folder):
    """Its tokenizer keeps capitals."""
    words = ["<unk>", "<pad>", "a", *COLOURS, *SHAPES]
    by_word = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)}, "<unk>")
    )
    by_word.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=by_word, pad_token="<pad>")
    text = SIZE | {"vocab_size": len(words), "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.SiglipConfig(text_config=text, vision_config=SIZE | {"image_size": 32})
    model, _ = _saved(folder, transformers.SiglipModel, config, tokenizer)
    pictures = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(pictures))
    return model, tokenizer


def write_llava(folder):
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**VISION),
        text_config=transformers.LlamaConfig(**TEXT, initializer_range=1.0),
        image_token_index=4,
        vision_feature_layer=-1,
    )
    processor = transformers.LlavaProcessor(
        _pictures(),
        tokenizer(),
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template="<image> {{ messages[0].content[1].text }} depicts",
    )
    return _saved(folder, transformers.LlavaForConditionalGeneration, config, processor)


def write_blip(folder):
    text = TEXT | {"sep_token_id": 3, "encoder_hidden_size": 16, "initializer_range": 1.0}
    config = transformers.BlipConfig(text_config=text, vision_config=VISION, initializer_range=1.0)
    pictures = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.BlipProcessor(pictures, tokenizer("<s> $A </s>"))
    return _saved(folder, transformers.BlipForConditionalGeneration, config, processor)
