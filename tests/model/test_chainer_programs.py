"""Models written as Chainer's users write them: speech, translation, tagging, generation, detection."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np
import pytest
from chainer.backends import cuda
from oracle import assert_agrees, floats, ints

pytestmark = pytest.mark.filterwarnings("error::py2onnx.CompileWarning")  # nothing is pinned


def frames(width, *lengths):
    return [floats(length, width) for length in lengths]


def words(*lengths):
    return [ints(length, low=2, dtype=np.int32) for length in lengths]


def embed_each(embed, sentences):
    ends = np.cumsum([len(sentence) for sentence in sentences][:-1])
    return F.split_axis(embed(F.concat(sentences, axis=0)), ends, 0)


class SpeechEncoder(chainer.Chain):
    """A convolutional front end, then projected BLSTM layers that skip frames."""

    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv = L.Convolution2D(1, 2, 3, pad=1)
            for i, width in enumerate([6, 5]):
                setattr(self, "rnn%d" % i, L.NStepBiLSTM(1, width, 3, 0.1))
                setattr(self, f"project{i}", L.Linear(6, 5))
        self.skips = np.array([2, 1])

    def __call__(self, xs):
        lengths = self.xp.array([x.shape[0] for x in xs], dtype=np.int32)
        h = F.pad_sequence(xs)
        h = F.swapaxes(F.reshape(h, (h.shape[0], h.shape[1], 1, h.shape[2] // 1)), 1, 2)
        h = F.swapaxes(F.max_pooling_2d(F.relu(self.conv(h)), 2, stride=2), 1, 2)
        lengths = self.xp.array(self.xp.ceil(self.xp.array(lengths, dtype=np.float32) / 2), dtype=np.int32)
        h = F.reshape(h, (h.shape[0], h.shape[1], h.shape[2] * h.shape[3]))
        xs = [h[i, : lengths[i], :] for i in range(len(lengths))]
        for layer in range(2):
            _, _, ys = self["rnn" + str(layer)](None, None, xs)
            if self.skips[layer] > 1:
                ys = [y[:: self.skips[layer]] for y in ys]
            lengths = [y.shape[0] for y in ys]
            joined = F.tanh(self[f"project{layer}"](F.vstack(ys)))
            xs = F.split_axis(joined, np.cumsum(cuda.to_cpu(np.array(lengths))[:-1]), axis=0)
            del ys
        if not isinstance(xs, tuple):
            xs = [xs]
        return xs, lengths


class LocationAttention(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.keys, self.query, self.place = L.Linear(5, 4), L.Linear(3, 4, nobias=True), L.Linear(2, 4)
            self.around, self.score = L.Convolution2D(1, 2, (1, 3), pad=(0, 1)), L.Linear(4, 1)
        self.reset()

    def reset(self):
        self.memory = self.projected = self.length = None

    def forward(self, encoded, state, previous):
        batch = len(encoded)
        if self.projected is None:
            self.memory = F.pad_sequence(encoded)
            self.length = self.memory.shape[1]
            self.projected = self.keys(self.memory, n_batch_axes=2)
        if state is None:
            state = chainer.Variable(self.xp.zeros((batch, 3), dtype=np.float32))
        if previous is None:
            uniform = [self.xp.full(h.shape[0], 1.0 / h.shape[0], dtype=np.float32) for h in encoded]
            previous = F.pad_sequence([chainer.Variable(weights) for weights in uniform])
        places = self.around(F.reshape(previous, (batch, 1, 1, self.length)))
        places = self.place(F.swapaxes(F.squeeze(places, axis=2), 1, 2), n_batch_axes=2)
        query = F.broadcast_to(F.expand_dims(self.query(state), 1), self.projected.shape)
        weights = F.softmax(2.0 * F.squeeze(self.score(F.tanh(places + self.projected + query), n_batch_axes=2), 2))
        return F.sum(self.memory * F.broadcast_to(F.expand_dims(weights, 2), self.memory.shape), axis=1), weights


class Recognizer(chainer.Chain):
    def __init__(self, layers=2):
        super().__init__()
        self.layers, self.loss = layers, None
        with self.init_scope():
            self.encoder, self.attention, self.embed = SpeechEncoder(), LocationAttention(), L.EmbedID(10, 3)
            self.lstm0, self.lstm1 = L.StatelessLSTM(8, 3), L.StatelessLSTM(3, 3)
            self.output, self.frame_output = L.Linear(3, 10), L.Linear(5, 10)

    def forward(self, xs, ys):
        hs, lengths = self.encoder(xs)
        mark = self.xp.array([1], "i")
        given = F.pad_sequence([F.concat([mark, y], axis=0) for y in ys], padding=1)
        wanted = F.pad_sequence([F.concat([y, mark], axis=0) for y in ys], padding=-1)
        batch, steps = wanted.shape
        cs, zs = [None] * self.layers, [None] * self.layers
        weights, outputs = None, []
        self.attention.reset()
        embedded = F.separate(self.embed(given), axis=1)
        for i in range(steps):
            context, weights = self.attention(hs, zs[0], weights)
            cs[0], zs[0] = self.lstm0(cs[0], zs[0], F.hstack((embedded[i], context)))
            for layer in range(1, self.layers):
                cs[layer], zs[layer] = self["lstm%d" % layer](cs[layer], zs[layer], zs[layer - 1])
            outputs.append(zs[-1])
        scores = self.output(F.reshape(F.stack(outputs, axis=1), (batch * steps, 3)))
        self.loss = F.softmax_cross_entropy(scores, F.flatten(wanted))
        self.loss *= np.mean([len(y) + 1 for y in ys]) - 1
        per_frame = F.separate(self.frame_output(F.pad_sequence(hs), n_batch_axes=2), axis=1)
        sizes = [chainer.Variable(self.xp.array(n, dtype=np.int32)) for n in (lengths, [len(y) for y in ys])]
        ctc = F.connectionist_temporal_classification(per_frame, F.pad_sequence(ys, padding=-1), 0, *sizes)
        return 0.5 * self.loss + 0.5 * ctc, F.accuracy(scores, F.flatten(wanted), ignore_label=-1)


def test_speech_recognizer():
    inputs = (frames(6, 20, 13), words(2, 1)), (frames(6, 9), words(1)), (frames(6, 24, 31, 40), words(3, 2, 4))
    assert_agrees(Recognizer(), *inputs, settings=(True,))


class SequenceToSequence(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.source, self.target, self.output = L.EmbedID(10, 4), L.EmbedID(10, 4), L.Linear(4, 10)
            self.encoder, self.decoder = L.NStepLSTM(2, 4, 4, 0.1), L.NStepLSTM(2, 4, 4, 0.1)

    def forward(self, xs, ys):
        end = self.xp.array([0], np.int32)
        h, c, _ = self.encoder(None, None, embed_each(self.source, [x[::-1] for x in xs]))
        _, _, outputs = self.decoder(h, c, embed_each(self.target, [F.concat([end, y], axis=0) for y in ys]))
        wanted = F.concat([F.concat([y, end], axis=0) for y in ys], axis=0)
        loss = F.sum(F.softmax_cross_entropy(self.output(F.concat(outputs, axis=0)), wanted, reduce="no")) / len(xs)
        perplexity = self.xp.exp(loss.array * len(xs) / wanted.shape[0])
        chainer.report({"loss": loss, "perplexity": perplexity}, self)
        return loss, perplexity

    def translate(self, xs, limit=6):
        with chainer.no_backprop_mode(), chainer.using_config("train", False):
            h, c, _ = self.encoder(None, None, embed_each(self.source, xs))
            latest, steps = self.xp.full(len(xs), 0, np.int32), []
            for _ in range(limit):
                h, c, ys = self.decoder(h, c, F.split_axis(self.target(latest), len(xs), 0))
                latest = self.xp.argmax(self.output(F.concat(ys, axis=0)).array, axis=1).astype(np.int32)
                steps.append(latest)
        table = chainer.get_device("@numpy").send(self.xp.concatenate([step[None] for step in steps]).T)
        sentences = []
        for row in table:
            ends = np.argwhere(row == 0)
            sentences.append(row[: ends[0, 0]] if len(ends) > 0 else row)
        return sentences


def test_sequence_to_sequence():
    model = SequenceToSequence()
    assert_agrees(model, (words(3, 5), words(4, 1)), (words(1), words(6)), (words(2, 7, 4), words(3, 3, 5)))
    assert_agrees(model.translate, (words(3, 5), 4), (words(1), 9), (words(2, 7, 4), 1))


class Tagger(chainer.Chain):
    """Words and their letters, a BiGRU, and a CRF over sentences that the model sorts itself."""

    def __init__(self):
        super().__init__(
            embed=L.EmbedID(10, 4), rnn=L.NStepBiGRU(1, 4, 3, 0.5), scores=L.Linear(6, 3), crf=L.CRF1d(3, 0.1)
        )

    def forward(self, xs, tags):
        order = np.argsort([-len(x) for x in xs]).astype("i")
        xs, tags = [xs[i] for i in order], [tags[i] % 3 for i in order]
        _, hs = self.rnn(None, [F.dropout(self.embed(x)) for x in xs])
        scores = F.transpose_sequence([self.scores(h) for h in hs])
        _, path = self.crf.argmax(scores)
        return self.crf(scores, F.transpose_sequence(tags)), [p.data for p in F.transpose_sequence(path)]


def test_tagger():
    assert_agrees(Tagger(), *((words(*lengths), words(*lengths)) for lengths in [(3, 5), (1,), (2, 7, 4)]))


class LanguageModel(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.embed, self.first, self.second = L.EmbedID(10, 4), L.LSTM(4, 4), L.GRU(4, 4)
            self.bias = chainer.Parameter(floats(10))

    def forward(self, sentences):
        for link in self.children():
            if hasattr(link, "reset_state"):
                link.reset_state()
        columns = F.transpose_sequence(sentences)
        loss, count = None, 0
        for given, wanted in zip(columns, columns[1:]):
            h = self.first(self.embed(given[: len(wanted)]))
            step = F.softmax_cross_entropy(F.linear(F.dropout(h), self.embed.W, self.bias), wanted, normalize=False)
            loss = step if loss is None else loss + step
            count += wanted.size
        return loss / count


def test_language_model_over_a_shrinking_batch():
    assert_agrees(LanguageModel(), (words(5, 3, 2),), (words(2),), (words(9, 9, 4, 1),), failing=[(words(1),)])


class TreeEncoder(chainer.Chain):
    """A binary tree, as the shifts (0) and reductions (1) of a stack machine."""

    def __init__(self):
        super().__init__(embed=L.EmbedID(10, 3), cell=L.NaryTreeLSTM(3, 3))

    def forward(self, leaves, actions):
        waiting, stack = list(F.split_axis(self.embed(leaves), len(leaves), 0))[::-1], []
        for action in actions:
            if action == 0:
                stack.append(self.cell(None, None, None, None, waiting.pop()))
            else:
                (c2, h2), (c1, h1) = stack.pop(), stack.pop()
                stack.append(self.cell(c1, c2, h1, h2, None))
        return stack[0][1]


def test_tree_encoder():
    trees = [0, 0, 1, 0, 1], [0], [0, 0, 0, 1, 0, 0, 1, 1, 1]
    assert_agrees(TreeEncoder(), *((*words(tree.count(0)), np.array(tree)) for tree in trees))


class UNet(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.down = chainer.ChainList(*(L.Convolution2D(2, 2, 3, pad=1) for _ in range(2)))
            self.up = chainer.ChainList(*(L.Convolution2D(4, 2, 1) for _ in range(2)))
            self.norm = L.GroupNormalization(1, 2)

    def forward(self, x):
        skips = []
        for conv in self.down:
            skips.append(F.leaky_relu(conv(x)))
            x = F.max_pooling_2d(skips[-1], 2)
        for conv, skip in zip(self.up, reversed(skips)):
            x = self.norm(conv(F.concat([F.unpooling_2d(x, 2, outsize=skip.shape[2:]), skip])))
        n, c, h, w = x.shape
        pyramid = [F.average_pooling_2d(x, (h // bins, w // bins)) for bins in (1, 2, 3)]
        return F.argmax(F.concat([x, *(F.resize_images(level, (h, w)) for level in pyramid)]), axis=1), pyramid


def test_segmentation_at_any_image_size():
    assert_agrees(UNet(), (floats(1, 2, 8, 8),), (floats(2, 2, 13, 6),))


class Detector(chainer.Chain):
    def __init__(self):
        super().__init__(features=L.Convolution2D(1, 3, 3, 2, 1), boxes=L.Convolution2D(3, 5, 1), head=L.Linear(12, 2))

    def forward(self, image, threshold):
        h = F.relu(self.features(image[None]))
        centre, size, score = F.split_axis(self.boxes(h)[0].transpose(1, 2, 0), (2, 4), axis=2)
        grid = self.xp.stack(self.xp.meshgrid(*map(self.xp.arange, h.shape[2:]), indexing="ij"), axis=2)
        centre, size = (F.sigmoid(centre) + grid) * 2, F.exp(size) * 3
        boxes = F.concat((centre - size, centre + size), axis=2).array[F.sigmoid(score).array[..., 0] > threshold]
        if len(boxes) == 0:
            return boxes, self.xp.zeros(0, np.int32)
        pooled = F.roi_average_align_2d(h, boxes, self.xp.zeros(len(boxes), np.int32), 2, 0.5, 2)
        return boxes, F.argmax(self.head(pooled), axis=1).array


def test_two_stage_detector():
    assert_agrees(Detector(), (floats(1, 6, 6), 0.5), (floats(1, 9, 4), 0.1), (floats(1, 4, 4), 1.0))


class PonderingMemory(chainer.Chain):
    """Reads a memory until each row has halted."""

    def __init__(self):
        super().__init__(update=L.StatelessGRU(4, 4), halt=L.Linear(4, 1))

    def forward(self, memory, state):
        total, left, hops = 0, self.xp.ones((len(state), 1), state.dtype), 0
        while float(F.max(left).data) > 0.05 and hops < 20:
            weights = F.softmax(F.squeeze(F.batch_matmul(F.normalize(memory, axis=2), state), -1))
            state = self.update(state, F.sum(F.scale(memory, weights, axis=0), axis=1))
            share = F.sigmoid(self.halt(state)) * left
            total += F.broadcast_to(share, state.shape) * state
            left -= share
            hops += 1
        return total, hops


def test_adaptive_computation():
    assert_agrees(PonderingMemory(), (floats(2, 3, 4), floats(2, 4)), (floats(5, 1, 4), floats(5, 4)))
