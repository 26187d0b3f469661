"""transformers' own source, on tiny models with random weights. `make pretrained` runs every family."""

import os

import pytest
import torch
from oracle import assert_same, operators
from pretrained import tiny

import py2onnx

EVERY = os.environ.get("PY2ONNX_ALL_ROWS") == "1"
DECODING = {
    "greedy": dict(repetition_penalty=1.3, no_repeat_ngram_size=2, min_new_tokens=3, eos_token_id=[2, 5, 6]),
    "beams": dict(num_beams=3),
    "several beams": dict(num_beams=2, num_return_sequences=2, early_stopping=True, length_penalty=2.0, min_length=3),
    "banned words": dict(bad_words_ids=[[5], [7, 8]], suppress_tokens=[9], forced_eos_token_id=2),
    "the likeliest sample": dict(do_sample=True, top_k=1, top_p=0.9, temperature=0.7),
    "no cache": dict(use_cache=False),
    "a static cache": dict(cache_implementation="static"),
}


def some(everything, *usual):
    return list(everything if EVERY else usual)


def agrees(function, inputs, **options):
    """Compiles once, at the runtime's default settings: these graphs take seconds."""
    program = py2onnx.compile_model(function, inputs[0], **options)
    for args in inputs:
        with torch.no_grad():
            assert_same(program(*args), function(*args), rtol=1e-2, atol=2e-3)
    return program


@pytest.mark.parametrize("family", some(tiny.DECODERS, "gpt2", "gemma2"))
def test_decoder(family):
    model = tiny.decoder(family)
    agrees(lambda words, mask: model(words, attention_mask=mask).logits, tiny.batches("left"))


@pytest.mark.parametrize("family", some(tiny.TEXT_ENCODERS, "bert"))
def test_text_encoder(family):
    model = tiny.build("AutoModel", family, tiny.TEXT_ENCODERS[family])
    agrees(lambda words, mask: model(words, attention_mask=mask), tiny.batches("right"))


@pytest.mark.parametrize("family", some(tiny.IMAGE_ENCODERS, "dinov2"))
def test_image_encoder_at_any_size(family):
    model = tiny.build("AutoModel", family, tiny.IMAGE_ENCODERS[family])
    options = {"interpolate_pos_encoding": True} if family in ("vit", "clip_vision_model") else {}
    sizes = [(2, 3, 16, 16), (1, 3, 24, 32), (3, 3, 20, 20)]
    stateful = False if family == "swin" else None  # a small image shrinks its windows for good
    agrees(lambda pixels: model(pixels, **options), [(torch.randn(size),) for size in sizes], stateful=stateful)


def test_speech_encoder():
    model = tiny.build("AutoModelForCTC", "wav2vec2", tiny.WAV2VEC2)
    agrees(model, [(torch.randn(2, 40),), (torch.randn(1, 77),)])


def test_a_returned_cache_has_named_outputs():
    model = tiny.decoder("gpt2")
    program = py2onnx.compile_model(model, [], kwargs={"input_ids": tiny.text(2, 4)[0]})
    assert "output.cache.layers.1.keys" in [port.name for port in program.outputs]
    words = tiny.text(3, 6)[0]
    with torch.no_grad():
        assert_same(program(words).cache.layers[1]["keys"], model(words).cache.layers[1].keys, rtol=1e-2, atol=2e-3)


@pytest.mark.parametrize(
    "family, decoding",
    [
        *((family, "greedy") for family in some([*tiny.DECODERS, *tiny.TRANSLATORS], "llama")),
        *(
            (family, decoding)
            for family in some(["gpt2", "t5"], "t5")
            for decoding in some(list(DECODING)[1:], "beams")
        ),
    ],
)
def test_generate(family, decoding, request):
    if family == "m2m_100":
        reason = "it grows its table of positions with `nn.Buffer`, which is refused inside a call"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=py2onnx.CompileError, strict=True))
    is_decoder = family in tiny.DECODERS
    model = tiny.decoder(family) if is_decoder else tiny.translator(family)

    def generate(words, mask, limit):
        return model.generate(words, attention_mask=mask, max_new_tokens=limit, **DECODING[decoding])

    batches = tiny.batches("left" if is_decoder else "right")
    stateful = False if decoding == "a static cache" else None  # the model remembers its longest cache
    program = agrees(generate, [(*batch, limit) for batch, limit in zip(batches, (3, 20, 1, 6))], stateful=stateful)
    assert operators(program)["Loop"]


def test_sampling_follows_the_filtered_distribution():
    model = tiny.decoder("gpt2")
    options = dict(do_sample=True, top_k=6, top_p=0.95, temperature=2.0, max_new_tokens=2)
    program = py2onnx.compile_model(lambda words: model.generate(words, **options), [tiny.text(2, 3)[0]])
    words = tiny.text(1, 4)[0].repeat(4000, 1)
    ours, theirs = (
        tokens[:, 4].bincount(minlength=tiny.WORDS) / 4000
        for tokens in (program(words), model.generate(words, **options))
    )
    assert (theirs > 0).sum() > 1 and torch.equal(ours > 0, theirs > 0) and (ours - theirs).abs().max() < 0.06


@pytest.mark.skipif(not EVERY, reason="it compiles for a minute; `make pretrained` runs it")
@pytest.mark.parametrize("decoding", ["greedy", "beams"])
def test_whisper(decoding):
    model = tiny.build("AutoModelForSpeechSeq2Seq", "whisper", tiny.WHISPER)
    options = DECODING["beams"] if decoding == "beams" else {}
    inputs = [(torch.randn(rows, 8, 20), limit) for rows, limit in ((2, 3), (1, 9), (3, 5))]
    agrees(lambda features, limit: model.generate(features, max_new_tokens=limit, **options), inputs)


def test_tied_weights_are_stored_once():
    model = tiny.build("AutoModelForCausalLM", "gpt2", tiny.DECODERS["gpt2"] | dict(vocab_size=5000))
    program = agrees(lambda words: model(words).logits, [tiny.text(2, 4)[:1], tiny.text(1, 6)[:1]])
    stored = sum(len(tensor.raw_data) for tensor in program.model.graph.initializer)
    assert stored <= 1.01 * sum(weight.nbytes for weight in model.parameters())
