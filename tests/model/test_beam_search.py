"""Beam search in the styles that people write it in."""

import copy
import dataclasses
import heapq
import math
from types import SimpleNamespace

import numpy as np
import pytest
from oracle import assert_agrees

WORDS, WIDTH, EOS = 5, 4, 0
ONCE = {"settings": (True,)}  # these take seconds to compile
_random = np.random.default_rng(3)
EMBED, RECUR, OUT = (
    _random.normal(size=s).astype(np.float32) for s in ((WORDS, WIDTH), (WIDTH, WIDTH), (WIDTH, WORDS))
)


def frames(count, seed=0):
    return np.random.default_rng(seed + count).normal(size=(count, WIDTH)).astype(np.float32)


def step(memory, word, state):
    weights = np.exp(memory @ state)
    weights = weights / weights.sum()
    state = np.tanh(EMBED[word] + state @ RECUR + weights @ memory)
    logits = state @ OUT
    return logits - np.log(np.exp(logits).sum()), state, weights


def end_detect(ended_hyps, i, M=3, D_end=np.log(1 * np.exp(-2))):  # noqa: B008, N803
    if len(ended_hyps) == 0:
        return False
    count = 0
    best_hyp = sorted(ended_hyps, key=lambda x: x["score"], reverse=True)[0]
    for m in range(M):
        hyp_length = i - m
        hyps_same_length = [x for x in ended_hyps if len(x["yseq"]) == hyp_length]
        if len(hyps_same_length) > 0:
            best_same_length = sorted(hyps_same_length, key=lambda x: x["score"], reverse=True)[0]
            if best_same_length["score"] - best_hyp["score"] < D_end:
                count += 1
    return count == M


def recognize_beam(h, beam, penalty, minlen, nbest):
    z_list = [np.zeros(WIDTH, np.float32) for _ in range(2)]
    maxlen = h.shape[0]
    hyps = [{"score": 0.0, "yseq": [EOS], "z_prev": z_list, "a_prev": None, "attention": []}]
    ended_hyps = []
    for i in range(maxlen):
        hyps_best_kept = []
        for hyp in hyps:
            local_scores, z_list[0], att_w = step(h, hyp["yseq"][i], hyp["z_prev"][0] + hyp["z_prev"][1])
            if hyp["a_prev"] is not None:
                att_w = (att_w + hyp["a_prev"]) / 2
            z_list[1] = att_w @ h
            local_best_ids = np.argsort(-local_scores)[:beam]
            for j in range(beam):
                new_hyp = {}
                new_hyp["z_prev"] = z_list[:]
                new_hyp["a_prev"] = att_w
                new_hyp["attention"] = hyp["attention"] + [att_w[: i + 1]]
                new_hyp["score"] = hyp["score"] + local_scores[local_best_ids[j]]
                new_hyp["yseq"] = [0] * (1 + len(hyp["yseq"]))
                new_hyp["yseq"][: len(hyp["yseq"])] = hyp["yseq"]
                new_hyp["yseq"][len(hyp["yseq"])] = int(local_best_ids[j])
                hyps_best_kept.append(new_hyp)
            hyps_best_kept = sorted(hyps_best_kept, key=lambda x: x["score"], reverse=True)[:beam]
        hyps = hyps_best_kept
        if i == maxlen - 1:
            for hyp in hyps:
                hyp["yseq"].append(EOS)
        remained_hyps = []
        for hyp in hyps:
            if hyp["yseq"][-1] == EOS:
                if len(hyp["yseq"]) > minlen:
                    hyp["score"] += (i + 1) * penalty
                    ended_hyps.append(hyp)
            else:
                remained_hyps.append(hyp)
        if end_detect(ended_hyps, i):
            break
        hyps = remained_hyps
        if len(hyps) == 0:
            break
    best = sorted(ended_hyps, key=lambda x: x["score"], reverse=True)[: min(len(ended_hyps), nbest)]
    return [{"yseq": x["yseq"], "score": x["score"]} for x in best], best[0]["attention"]


def test_hypotheses_as_dicts():
    cases = (frames(4), 2, 0.1, 0, 2), (frames(9), 3, 0.5, 3, 4), (frames(1), 1, 0.0, 0, 1), (frames(12), 5, -0.2, 2, 9)
    assert_agrees(recognize_beam, *cases, **ONCE)


class Hypothesis:
    def __init__(self, tokens, log_probs, state, attentions):
        self.tokens, self.log_probs, self.state, self.attentions = tokens, log_probs, state, attentions
        self.bonus = 0.0

    def extend(self, token, log_prob, state, attention):
        return Hypothesis(self.tokens + [token], self.log_probs + [log_prob], state, self.attentions + [attention])

    @property
    def average(self):
        return (sum(self.log_probs) + self.bonus) / len(self.tokens)


def search_with_objects(memory, width, limit):
    hyps, results, steps = [Hypothesis([1], [0.0], np.zeros(WIDTH, np.float32), [])], [], 0
    while steps < limit and len(results) < width:
        candidates = []
        for h in hyps:
            scores, state, attention = step(memory, h.tokens[-1], h.state)
            for word in np.argsort(-scores)[: 2 * width]:
                candidates.append(h.extend(int(word), float(scores[word]), state, attention))
        hyps = []
        for h in sorted(candidates, key=lambda h: h.average, reverse=True):
            if h.tokens[-1] == EOS:
                h.bonus += 0.3 * steps
                results.append(h)
            else:
                hyps.append(h)
            if len(hyps) == width or len(results) == width:
                break
        steps += 1
    if not results:
        results = hyps
    results.sort(key=lambda h: -h.average)
    return results[0].tokens, np.stack(results[0].attentions), [(h.average, h.attentions) for h in results]


def test_hypotheses_as_objects():
    assert_agrees(
        search_with_objects, (frames(4), 2, 3), (frames(7), 3, 9), (frames(2), 1, 1), (frames(5), 4, 6), **ONCE
    )


def search_with_a_heap(memory, width, limit):
    beam, done = [(0.0, [1], [np.zeros(WIDTH, np.float32)])], []
    for _ in range(limit):
        heap = []
        for score, words, states in beam:
            scores, state, _ = step(memory, words[-1], states[-1])
            for word in np.argsort(-scores)[:width]:
                heapq.heappush(heap, (score - float(scores[word]), words + [int(word)], states + [state]))
        beam = []
        while heap and len(beam) < width:
            entry = heapq.heappop(heap)
            (done if entry[1][-1] == EOS else beam).append(entry)
        if not beam:
            break
    score, words, states = min(done + beam, key=lambda entry: entry[0] / math.sqrt(len(entry[1])))
    return score, words, states


def test_hypotheses_in_a_heap():
    assert_agrees(
        search_with_a_heap, (frames(4), 2, 3), (frames(7), 4, 6), (frames(2), 1, 0), (frames(3), 3, 1), **ONCE
    )


@dataclasses.dataclass
class Beam:
    score: np.ndarray
    words: list
    state: np.ndarray
    finished: bool = False


def search_by_copying(memory, width, limit):
    beams = [Beam(np.zeros((), np.float32), [1], memory[0])]
    for _ in range(limit):
        grown = []
        for beam in beams:
            if beam.finished:
                grown.append(beam)
                continue
            scores, state, _ = step(memory, beam.words[-1], beam.state)
            for word in range(len(scores)):
                child = copy.deepcopy(beam)
                child.words.append(word)
                child.score += scores[word]
                child.state = state
                grown.append(child)
        grown.sort(key=lambda beam: beam.score, reverse=True)
        beams = grown[:width]
        for beam in beams:
            if beam.words[-1] == EOS and not beam.finished:
                beam.finished = True
                beam.score /= len(beam.words)
        if all(beam.finished for beam in beams):
            break
    return [(beam.words, beam.score) for beam in beams]


def test_hypotheses_that_are_copied_and_changed():
    assert_agrees(search_by_copying, (frames(4), 2, 3), (frames(7), 4, 6), (frames(2), 1, 0))


def test_a_heap_of_tuples_that_hold_lists_has_the_order_of_cpython():
    def f(xs):
        heap = []
        for x in xs:
            heapq.heappush(heap, (int(x) % 3, list(range(int(x) % 4)) + [int(x)]))
        first = heapq.heappop(heap)
        return first, heap

    assert_agrees(f, *((np.random.default_rng(n).integers(0, 20, n),) for n in (4, 1, 2, 13, 30)), **ONCE)


# The same object in several places


def kept_twice(xs):
    items = [{"gain": x, "seen": []} for x in xs]
    chosen = [items[int(i)] for i in np.argsort(xs) // 2]
    first = items[0]
    for item in chosen:
        item["gain"] += 1
        item["seen"].append(item["gain"])
    return [item["gain"] for item in items], [len(item["seen"]) for item in chosen], first["gain"], first["seen"]


def sharing_a_list(xs):
    shared = []
    items = [SimpleNamespace(log=shared if x > 0 else [], total=np.zeros(2)) for x in xs]
    items += items[:2]
    for index, item in enumerate(items):
        item.log.append(index)
        item.total += index
    return [item.log for item in items], [item.total for item in items], shared


def sharing_an_array(xs):
    items, state = [], np.zeros(2)
    for x in xs:
        if x > 0:
            state = state + 1
        items.append({"state": state})
    for item in sorted(items, key=lambda item: -item["state"][0]):
        item["state"] *= 2
    return [item["state"] for item in items], state


def copied_apart(xs):
    items = [{"gain": x} for x in xs]
    both = items + copy.deepcopy(items) + [dict(item) for item in items]
    for item in both[: len(xs) + 1]:
        item["gain"] *= 2
    return [item["gain"] for item in both], [item["gain"] for item in items]


def gaining_a_key(xs):
    items = [{"gain": x} for x in xs]
    good = [item for item in items if item["gain"] > 0]
    for item in good:
        item["rank"] = len(good)
    return [item.get("rank", -1) for item in items]


def made_in_nested_loops(xs):
    items = []
    for x in xs:
        for y in xs:
            items.append({"gain": x - y})
    for item in [item for item in items if item["gain"] > 0]:
        item["gain"] += 10
    return [item["gain"] for item in items]


@pytest.mark.parametrize(
    "function", [kept_twice, sharing_a_list, sharing_an_array, copied_apart, gaining_a_key, made_in_nested_loops]
)
def test_a_write_reaches_every_holder(function):
    assert_agrees(function, *((np.random.default_rng(n).normal(size=n),) for n in (3, 1, 6, 9)))
