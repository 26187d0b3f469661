"""`python translate.py t5.onnx "The house is small."` needs only onnxruntime and a tokenizer."""

import sys

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_pretrained("google-t5/t5-small")
session = onnxruntime.InferenceSession(sys.argv[1])
words = tokenizer.encode(f"translate English to German: {sys.argv[2]}").ids
[tokens] = session.run(["tokens"], {"input_ids": np.array([words]), "max_new_tokens": np.array(60)})
print(tokenizer.decode(tokens[0].tolist()))
