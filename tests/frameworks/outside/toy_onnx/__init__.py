"""All that py2onnx needs to compile `toy`. The entry point beside this package names `framework`."""

import toy

from py2onnx.frameworks import Framework, Weight


class Toy(Framework):
    package, library = "toy", __name__
    tensor_type, module_type = toy.Blob, toy.Gain

    def to_numpy(self, tensor):
        return tensor.data

    def from_numpy(self, array):
        return toy.Blob(array)

    def weights(self, module):
        yield Weight("factors", module, "factors", trainable=True)


framework = Toy()
