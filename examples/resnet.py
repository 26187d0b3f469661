"""A residual network, by default ResNet-50, for any batch size and image size."""

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


def normalized_convolution(inputs, outputs, size, stride=1):
    convolution = L.Convolution2D(inputs, outputs, size, stride, pad=size // 2, nobias=True)
    return chainer.Sequential(convolution, L.BatchNormalization(outputs))


class Bottleneck(chainer.Chain):
    def __init__(self, inputs, width, stride):
        super().__init__()
        with self.init_scope():
            self.narrow = normalized_convolution(inputs, width, 1)
            self.filter = normalized_convolution(width, width, 3, stride)
            self.widen = normalized_convolution(width, 4 * width, 1)
            changes_shape = stride != 1 or inputs != 4 * width
            self.shortcut = normalized_convolution(inputs, 4 * width, 1, stride) if changes_shape else F.identity

    def forward(self, x):
        return F.relu(self.widen(F.relu(self.filter(F.relu(self.narrow(x))))) + self.shortcut(x))


class ResNet(chainer.Chain):
    def __init__(self, depths=(3, 4, 6, 3), width=64, classes=1000):
        super().__init__()
        with self.init_scope():
            self.stem, self.blocks = normalized_convolution(3, width, 7, 2), chainer.Sequential()
            channels = width
            for stage, depth in enumerate(depths):
                for index in range(depth):
                    self.blocks.append(Bottleneck(channels, width << stage, 2 if stage and not index else 1))
                    channels = 4 * width << stage
            self.head = L.Linear(channels, classes)

    def forward(self, images):
        h = self.blocks(F.max_pooling_2d(F.relu(self.stem(images)), 3, stride=2))
        return self.head(F.average_pooling_2d(h, h.shape[2:]))


def example(batch=1, height=224, width=224):
    return (np.random.uniform(-1, 1, (batch, 3, height, width)).astype(np.float32),)
