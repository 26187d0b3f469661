"""transformers' model families in tiny configurations with random weights, and inputs for them."""

import torch
import transformers

WORDS = 50
_SIZES = dict(vocab_size=WORDS, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=4)
_TOKENS = dict(pad_token_id=0, bos_token_id=1, eos_token_id=2)
# Large weights make the next word depend on the context, so that a wrong mask or cache changes the tokens.
_DECODER = _SIZES | _TOKENS | dict(initializer_range=0.5, max_position_embeddings=64)
_GROUPED = _DECODER | dict(num_key_value_heads=2)
_HALVES = {
    f"{half}_{key}": n
    for half in ("encoder", "decoder")
    for key, n in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 24)]
}
_TRANSLATOR = _HALVES | _TOKENS | dict(vocab_size=WORDS, d_model=16, init_std=0.5, decoder_start_token_id=1)
_T5 = dict(vocab_size=WORDS, d_model=16, d_kv=8, d_ff=24, num_layers=2, num_heads=2, decoder_start_token_id=0)

DECODERS = {
    "gpt2": _DECODER,
    "llama": _GROUPED,
    "mistral": _GROUPED | dict(sliding_window=4),
    "qwen2": _GROUPED,
    "qwen3": _GROUPED | dict(head_dim=4),
    "gemma2": _GROUPED | dict(head_dim=4, sliding_window=4),
    "phi3": _GROUPED,
    "gpt_neox": _DECODER | dict(num_attention_heads=2),
    "opt": _DECODER | dict(ffn_dim=24, word_embed_proj_dim=16, init_std=0.5),
    "bloom": _DECODER,
    "falcon": _DECODER,
    "gpt_neo": _DECODER | dict(attention_types=[[["global", "local"], 1]], window_size=4),
    "mixtral": _GROUPED | dict(num_local_experts=3),
}
TRANSLATORS = {
    "t5": _T5 | dict(initializer_factor=3.0),
    "mt5": _T5 | dict(initializer_factor=3.0),
    "bart": _TRANSLATOR,
    "marian": _TRANSLATOR,
    "m2m_100": _TRANSLATOR,
}
TEXT_ENCODERS = {
    "bert": _SIZES,
    "roberta": _SIZES,
    "distilbert": _SIZES | dict(hidden_dim=24),
    "albert": _SIZES | dict(embedding_size=8),
    "mpnet": _SIZES,
    "deberta-v2": _SIZES | dict(relative_attention=True),
    "modernbert": _SIZES | _TOKENS | dict(cls_token_id=1, sep_token_id=2, local_attention=4),
}
_PATCHES = dict(
    hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2, image_size=16, patch_size=4
)
IMAGE_ENCODERS = {
    "dinov2": _PATCHES,
    "vit": _PATCHES,
    "clip_vision_model": _PATCHES,
    "resnet": dict(embedding_size=4, hidden_sizes=[8, 8], depths=[1, 1]),
    "convnext": dict(hidden_sizes=[4, 8], depths=[1, 1], num_stages=2),
    "swin": dict(image_size=16, patch_size=2, embed_dim=4, depths=[2, 1], num_heads=[1, 2], window_size=2),
}
WHISPER = _TRANSLATOR | dict(
    num_mel_bins=8, max_source_positions=10, max_target_positions=32, begin_suppress_tokens=[5]
)
WAV2VEC2 = _SIZES | dict(
    conv_dim=[8, 8], conv_stride=[2, 2], conv_kernel=[4, 3], num_conv_pos_embeddings=4, num_conv_pos_embedding_groups=2
)


def build(auto, family, settings):
    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.for_model(family, **settings)
    return getattr(transformers, auto).from_config(config).eval()


def decoder(family):
    return build("AutoModelForCausalLM", family, DECODERS[family])


def translator(family):
    return build("AutoModelForSeq2SeqLM", family, TRANSLATORS[family])


def text(rows, length, padded=None):
    """Words and their mask. The first row is half padding, on the side `padded`."""
    mask = torch.ones(rows, length, dtype=torch.long)
    mask[0, : length // 2 if padded else 0] = 0
    mask = mask.flip(1) if padded == "right" else mask
    return torch.randint(3, WORDS, (rows, length)) * mask, mask


def batches(padded):
    return [text(2, 4, padded), text(3, 7, padded), text(1, 1), text(2, 5)]
