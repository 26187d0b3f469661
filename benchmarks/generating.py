"""transformers' `generate` as one graph, on pretrained models from huggingface.co."""

import time

import torch
import transformers
from measuring import Figure, best_times, runner

import py2onnx

MODELS = [
    ("distilgpt2", "distilbert/distilgpt2", transformers.AutoModelForCausalLM, {"pad_token_id": 50256}, 1.4),
    ("t5-small, 3 beams", "google-t5/t5-small", transformers.AutoModelForSeq2SeqLM, {"num_beams": 3}, 2.5),
]


def measure(work, name, auto, options, target, threads):
    model = auto.from_pretrained(name)

    def generate(words, count):
        mask = torch.ones_like(words)
        return model.generate(words, attention_mask=mask, min_new_tokens=count, max_new_tokens=count, **options)

    started = time.process_time()
    program = py2onnx.compile_model(generate, [torch.randint(9, 5000, (2, 3)), 4])
    compiling, words = time.process_time() - started, torch.randint(9, 5000, (1, 8))
    for count, at_least in ((40, target), (200, None)):
        run = runner(program, (words, count), threads)
        assert (run()[0] == generate(words, count).numpy()).all()
        ours, theirs = best_times(run, lambda: generate(words, count), seconds=0, rounds=4 if at_least else 1)
        yield Figure(f"`generate`: {work}, {count} tokens", theirs / ours, ours, at_least=at_least)
    yield Figure(f"Compiling `generate`: {work}", compiling / theirs, compiling, "200 eager tokens")


def figures(threads):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.manual_seed(0)
    for row in MODELS:
        yield from measure(*row, threads)
