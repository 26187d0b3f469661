"""Writes T5's whole `generate`, with its beam search and its cache, as one ONNX file: `python export.py t5.onnx`."""

import sys

import torch
import transformers

import py2onnx

model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")


def translate(input_ids, max_new_tokens):
    return model.generate(input_ids, num_beams=3, max_new_tokens=max_new_tokens)


program = py2onnx.compile_model(translate, [torch.ones(1, 4, dtype=torch.long), 8], output_names=["tokens"])
program.save(sys.argv[1])
