"""Translation with attention: a GRU encoder, and a decoder that runs greedily until every sentence has ended."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np

END, START = 0, 1


class Translator(chainer.Chain):
    def __init__(self, words=20, width=8):
        super().__init__()
        with self.init_scope():
            self.source, self.target = L.EmbedID(words, width), L.EmbedID(words, width)
            self.encoder = L.NStepBiGRU(1, width, width // 2, dropout=0.0)
            self.decoder = L.StatelessGRU(2 * width, width)
            self.query = L.Linear(width, width, nobias=True)
            self.output = L.Linear(2 * width, words)

    def attend(self, state, memory, present):
        scores = F.matmul(memory, self.query(state)[:, :, None])[:, :, 0]
        weights = F.softmax(F.where(present, scores, self.xp.full(scores.shape, -1e9, scores.dtype)))
        return F.matmul(weights[:, None], memory)[:, 0]

    def forward(self, sentences, limit):
        """The translation of each sentence, of at most `limit` words."""
        last, encoded = self.encoder(None, [self.source(sentence) for sentence in sentences])
        memory, state = F.pad_sequence(encoded), F.concat((last[0], last[1]))
        present = np.arange(memory.shape[1]) < np.array([len(sentence) for sentence in sentences])[:, None]

        words = np.full((len(sentences), limit + 1), START, np.int32)
        lengths = np.zeros(len(sentences), np.int64)
        going = np.ones(len(sentences), bool)
        for t in range(limit):
            context = self.attend(state, memory, present)
            state = self.decoder(state, F.concat((self.target(words[:, t]), context)))
            words[:, t + 1] = F.argmax(self.output(F.concat((state, context))), axis=1).array
            going &= words[:, t + 1] != END
            lengths += going
            if not going.any():
                break
        return [row[1 : length + 1] for row, length in zip(words, lengths)]


def example(lengths=(5, 2, 4), limit=8):
    return [np.random.randint(2, 20, length, np.int32) for length in lengths], limit
