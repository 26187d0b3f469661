"""The sampler in `examples/`."""

import runpy
from pathlib import Path

import numpy as np
from draws.frequencies import assert_same_distribution
from oracle import assert_agrees

sampler = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sampler.py"))["sampler"]


def weights(words, width):
    source = np.random.default_rng(words)
    return [source.normal(size=shape).astype(np.float32) for shape in [(words, width), (width, width), (width, words)]]


def test_it_is_greedy_without_a_temperature_or_a_choice():
    assert_agrees(sampler, (*weights(6, 4), 0.0, 3, 5), (*weights(20, 8), 1.5, 1, 12), (*weights(3, 2), 1.0, 2, 0))


def test_sentences_are_as_frequent_as_in_python():
    def outline(*args):
        sentence = sampler(*args)
        return len(sentence), sentence[0], sentence[-1], sentence.sum()

    assert_same_distribution(outline, (*weights(6, 4), 2.0, 4, 5), (*weights(12, 3), 0.7, 20, 8), calls=1000)
