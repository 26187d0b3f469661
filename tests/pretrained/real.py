"""`make pretrained`: models with real weights from huggingface.co, each compiled once and compared on other inputs."""

import argparse
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import py2onnx

py2onnx.compat.enable()

import torch
import transformers
from oracle import assert_same

TEXTS = (
    ["The quick brown fox", "A graph"],
    ["Loops stay in the graph, whatever the example was"],
    ["a", "b c", "d e f"],
)
EXAMPLES = Path(__file__).parents[2] / "examples" / "t5"


def encoded(name, prefix="", **options):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batches = [tokenizer([prefix + text for text in texts], padding=True, return_tensors="pt") for texts in TEXTS]
    return [(batch["input_ids"], batch["attention_mask"]) for batch in batches]


def text_encoder(name):
    model = transformers.AutoModel.from_pretrained(name)
    return model, lambda words, mask: model(words, attention_mask=mask).last_hidden_state, encoded(name)


def image_encoder(name, **options):
    model = transformers.AutoModel.from_pretrained(name)
    images = [(torch.randn(size),) for size in ((1, 3, 64, 64), (2, 3, 80, 112))]
    return model, lambda pixels: model(pixels, **options).last_hidden_state, images


def speech_encoder(name):
    model = transformers.AutoModelForCTC.from_pretrained(name)
    return model, model, [(torch.randn(1, 4000),), (torch.randn(2, 7001),)]


def generator(name, auto, prefix="", **options):
    model = getattr(transformers, auto).from_pretrained(name, dtype=torch.float32)
    batches = encoded(name, prefix, padding_side="right" if model.config.is_encoder_decoder else "left")

    def generate(words, mask, limit):
        return model.generate(words, attention_mask=mask, max_new_tokens=limit, **options)

    return model, generate, [(*batch, limit) for batch, limit in zip(batches, (3, 20, 6))]


def transcriber(name):
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    tones = [
        torch.sin(torch.arange(16000 * seconds) * pitch).numpy() for seconds, pitch in ((1, 0.1), (2, 0.3), (3, 0.02))
    ]
    features = extractor(tones, sampling_rate=16000, return_tensors="pt").input_features
    return model, lambda features: model.generate(features, max_new_tokens=10), [(features[:1],), (features[1:],)]


MODELS = {
    "sentence-transformers/all-MiniLM-L6-v2": text_encoder,
    "sentence-transformers/all-mpnet-base-v2": text_encoder,
    "distilbert/distilbert-base-uncased": text_encoder,
    "FacebookAI/roberta-base": text_encoder,
    "facebook/dinov2-small": image_encoder,
    "microsoft/resnet-50": image_encoder,
    "google/vit-base-patch16-224": lambda name: image_encoder(name, interpolate_pos_encoding=True),
    "facebook/wav2vec2-base-960h": speech_encoder,
    "distilbert/distilgpt2": lambda name: generator(name, "AutoModelForCausalLM", repetition_penalty=1.3),
    "HuggingFaceTB/SmolLM2-135M-Instruct": lambda name: generator(name, "AutoModelForCausalLM", no_repeat_ngram_size=2),
    "google-t5/t5-small": lambda name: generator(
        name, "AutoModelForSeq2SeqLM", "translate English to German: ", num_beams=3
    ),
    "openai/whisper-tiny": transcriber,
}


def check(name):
    model, function, inputs = MODELS[name](name)
    started = time.process_time()
    program = py2onnx.compile_model(function, inputs[0])
    seconds = time.process_time() - started
    for args in inputs:
        with torch.no_grad():
            assert_same(program(*args), function(*args), rtol=1e-2, atol=5e-3)
    size = program.model.ByteSize() / sum(weight.nbytes for weight in model.parameters())
    assert size <= 1.05, f"the file is {size:.2f} times the weights"
    return f"agrees; compiled in {seconds:.0f} s, to {size:.2f} times its weights"


def check_example(name):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "t5.onnx"
        subprocess.run([sys.executable, EXAMPLES / "export.py", path], check=True)
        said = subprocess.check_output(
            [sys.executable, EXAMPLES / "translate.py", path, "The house is small."], text=True
        )
    assert said.strip() == "Das Haus ist klein.", said
    return said.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the models whose names contain one of these")
    wanted, failed = parser.parse_args().names, False
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for name, run in (dict.fromkeys(MODELS, check) | {"examples/t5": check_example}).items():
        if not wanted or any(part in name for part in wanted):
            torch.manual_seed(0)
            try:
                print(f"{name}: {run(name)}", flush=True)
            except Exception:
                failed = True
                print(f"{name}: FAILED\n{traceback.format_exc(limit=-1)}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
