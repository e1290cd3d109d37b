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
CHAT = (
    "<image> {{ messages[0].content[1].text }} depicts"
    "{% if messages[1] %} {{ messages[1].content[0].text }} </s>{% endif %}"
)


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


def write_llava(folder, bos=False):
    """With `bos`, both its template and its tokenizer add a start token, as Llama 3's do."""
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**VISION),
        text_config=transformers.LlamaConfig(**TEXT, initializer_range=1.0),
        image_token_index=4,
        vision_feature_layer=-1,
    )
    processor = transformers.LlavaProcessor(
        _pictures(),
        tokenizer("<s> $A" if bos else "$A"),
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=f"<s> {CHAT}" if bos else CHAT,
    )
    return _saved(folder, transformers.LlavaForConditionalGeneration, config, processor)


def write_blip(folder):
    text = TEXT | {"sep_token_id": 3, "encoder_hidden_size": 16, "initializer_range": 1.0}
    config = transformers.BlipConfig(text_config=text, vision_config=VISION, initializer_range=1.0)
    pictures = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.BlipProcessor(pictures, tokenizer("<s> $A </s>"))
    return _saved(folder, transformers.BlipForConditionalGeneration, config, processor)


def write_git(folder):
    config = transformers.GitConfig(vision_config=VISION, **TEXT, initializer_range=1.0)
    processor = transformers.GitProcessor(_pictures(), tokenizer("<s> $A </s>"))
    return _saved(folder, transformers.GitForCausalLM, config, processor)


def write_vit_gpt2(folder):
    """As published: an image processor under its old name, a tokenizer, and no processor."""
    text = transformers.GPT2Config(**TEXT, initializer_range=1.0, tie_word_embeddings=False)
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(**VISION), text
    )
    config.decoder_start_token_id = 2
    model, _ = _saved(folder, transformers.VisionEncoderDecoderModel, config, tokenizer())
    pictures = {"feature_extractor_type": "ViTFeatureExtractor", "size": 32}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(pictures))
    pictures = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    return model, transformers.TrOCRProcessor(pictures, tokenizer())


def write_pix2struct(folder):
    text = {"hidden_size": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    text |= {"vocab_size": len(WORDS), "pad_token_id": 1, "eos_token_id": 3}
    config = transformers.Pix2StructConfig(
        text_config=text | {"decoder_start_token_id": 1},
        vision_config=SIZE | {"d_kv": 8, "d_ff": 16, "seq_len": 128},
        initializer_range=1.0,
    )
    pictures = transformers.Pix2StructImageProcessor()
    processor = transformers.Pix2StructProcessor(pictures, tokenizer("$A </s>"))
    return _saved(folder, transformers.Pix2StructForConditionalGeneration, config, processor)


def write_paligemma(folder):
    text = TEXT | {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 1.0}
    config = transformers.PaliGemmaConfig(
        vision_config=transformers.SiglipVisionConfig(**VISION),
        text_config=transformers.GemmaConfig(**text),
        image_token_index=4,
        projection_dim=16,
        tie_word_embeddings=False,
    )
    config.vision_config.projection_dim = 16
    pictures = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    pictures.image_seq_length = 4
    processor = transformers.PaliGemmaProcessor(pictures, tokenizer())
    return _saved(folder, transformers.PaliGemmaForConditionalGeneration, config, processor)


def write_florence2(folder):
    text = {"d_model": 16, "vocab_size": len(WORDS), "decoder_start_token_id": 3, "init_std": 1.0}
    text |= {"bos_token_id": 2, "eos_token_id": 3, "forced_eos_token_id": None}
    for side in ("encoder", "decoder"):
        text |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 16}
    vision = {"depths": [1], "embed_dim": [16], "num_heads": [2], "num_groups": [2]}
    vision |= {"patch_size": [16], "patch_stride": [16], "patch_padding": [0]}
    vision |= {"patch_prenorm": [False], "window_size": 2, "projection_dim": 16}
    config = transformers.Florence2Config(text_config=text, vision_config=vision, image_token_id=4)
    pictures = _pictures()
    pictures.image_seq_length = 5
    processor = transformers.Florence2Processor(pictures, tokenizer("<s> $A </s>"))
    return _saved(folder, transformers.Florence2ForConditionalGeneration, config, processor)


def write_qwen(folder):
    """With Qwen2-VL's published limit of pixels, and its way of drawing."""
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    text = TEXT | {"num_key_value_heads": 1, "rope_parameters": rope, "initializer_range": 1.0}
    config = transformers.Qwen2VLConfig(
        text_config=text,
        vision_config={"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2},
        image_token_id=4,
    )
    processor = transformers.Qwen2VLProcessor(
        transformers.Qwen2VLImageProcessor(max_pixels=12845056),
        tokenizer(),
        transformers.Qwen2VLVideoProcessor(),
        chat_template=CHAT,
    )
    model, _ = _saved(folder, transformers.Qwen2VLForConditionalGeneration, config, processor)
    model.generation_config.update(do_sample=True, top_k=1, top_p=0.001, temperature=0.01)
    model.generation_config.save_pretrained(folder)
    return model, processor


def write_llava_next(folder):
    """It cuts a photo into as many tiles as its shape asks for."""
    grids = [[32, 64], [64, 64]]
    config = transformers.LlavaNextConfig(
        vision_config=transformers.CLIPVisionConfig(**VISION),
        text_config=transformers.LlamaConfig(**TEXT, initializer_range=1.0),
        image_token_index=4,
        vision_feature_layer=-1,
        image_grid_pinpoints=grids,
    )
    pictures = transformers.LlavaNextImageProcessor(
        size={"shortest_edge": 32}, crop_size=32, image_grid_pinpoints=grids
    )
    processor = transformers.LlavaNextProcessor(
        pictures,
        tokenizer(),
        patch_size=16,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=CHAT,
    )
    return _saved(folder, transformers.LlavaNextForConditionalGeneration, config, processor)
