"""Typed builders for the IR's operators: `from py2onnx import ops as op`.

Every builder emits into `op.current()`, the builder of the innermost `with builder.active()`.

Tensors
    `Tensor` wraps a `Value`, and has NumPy 2's operators and basic indexing. `==` is identity: use `op.equal`. A *weak*
    Tensor is a run-time Python bool, int or float. `x.dims` is the static shape, and emits nothing; `x.shape` holds
    ints and weak Tensors, to compute with. `x.const` is the array, if it is known. Nothing checks for a zero divisor.
Operators
    `op.Add`, `op.Gather` and the rest take ONNX's inputs, then its attributes, with its names and defaults (so
    `keepdims=1`). An operand is a Tensor, a Value, an array or a Python scalar, and operands are promoted as in NumPy.
    Shapes are sequences of ints and scalar Tensors, or 1-D Tensors; axes are constants. Results are Tensors that are
    not weak, but sequences, optionals and placeholders are bare Values. Each builder infers symbolic sizes, folds
    constants (never weights), and may return an operand or emit other operators than the one it is named after.
    Operators take every dtype, and treat NaN and empty tensors as NumPy does: the back end makes that true.
Complex numbers
    They are dtypes like the others while a program is parsed; `frontend/pairs` then lowers them, and refuses an
    operator that it has no rule for. `Real`, `Imag` and `Complex` go between them and their parts. `Cast` refuses to
    drop an imaginary part.
Errors
    A builder raises `Raised` where NumPy certainly would raise, and `Refusal` where no graph exists. `check` makes the
    run fail. So does `failure=` on the gathers, scatters, reductions (over an empty axis) and sequence operators.
Constants from run-time values
    `known` unwraps a constant weak Tensor. `pin` fixes a scalar to the example's value, with a warning. `force` fixes
    an input dimension that the model dictates. `current().assume(size)` records that a size is not negative.
Traits
    A builder declares what kind of operator it makes (`traits.py`), and `has(node, Trait.RANDOM)` asks.
Control flow and passes
    `cond` and `loop` build `If` and `Loop`. `rebuild` emits a node again on new inputs, and `may_raise` tells whether
    a node is safe to run where Python would not have.
"""

from py2onnx.ops.arithmetic import (
    add,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    divide,
    equal,
    floor_divide,
    greater,
    greater_equal,
    left_shift,
    less,
    less_equal,
    maximum,
    minimum,
    multiply,
    not_equal,
    power,
    remainder,
    right_shift,
    subtract,
    where,
)
from py2onnx.ops.builder import Builder, current
from py2onnx.ops.checks import check, fail, force
from py2onnx.ops.complex_parts import Complex, Imag, Real, conjugate
from py2onnx.ops.control import cond, loop
from py2onnx.ops.core import INT64_MAX, INT64_MIN, Operand, Tensor, is_weak, known, promote, result_type, tensor
from py2onnx.ops.custom import Backward, CustomGradient, GradientFrom, differentiated_as
from py2onnx.ops.elementwise import (
    Abs,
    Acos,
    Acosh,
    Add,
    And,
    Asin,
    Asinh,
    Atan,
    Atanh,
    BitShift,
    BitwiseAnd,
    BitwiseNot,
    BitwiseOr,
    BitwiseXor,
    Cast,
    Ceil,
    Clip,
    Cos,
    Cosh,
    Div,
    Equal,
    Erf,
    Exp,
    Floor,
    Greater,
    GreaterOrEqual,
    Identity,
    IsInf,
    IsNaN,
    Less,
    LessOrEqual,
    Log,
    Max,
    Min,
    Mod,
    Mul,
    Neg,
    Not,
    Or,
    Pow,
    Reciprocal,
    Relu,
    Round,
    Sigmoid,
    Sign,
    Sin,
    Sinh,
    Softplus,
    Softsign,
    Sqrt,
    StopGradient,
    Sub,
    Tan,
    Tanh,
    Where,
    Xor,
    as_float,
)
from py2onnx.ops.emission import as_size, broadcast_dims, normalize_axes, normalize_axis
from py2onnx.ops.failures import may_raise
from py2onnx.ops.indexing import (
    Compress,
    Gather,
    GatherElements,
    GatherND,
    NonZero,
    ScatterElements,
    ScatterND,
    Slice,
    Split,
    basic_index,
    slice_bounds,
)
from py2onnx.ops.linalg import Det, Einsum, Gemm, MatMul
from py2onnx.ops.neural import (
    GRU,
    LRN,
    LSTM,
    RNN,
    AveragePool,
    BatchNormalization,
    Conv,
    ConvTranspose,
    DepthToSpace,
    Elu,
    GlobalAveragePool,
    GlobalMaxPool,
    GridSample,
    HardSigmoid,
    LayerNormalization,
    LeakyRelu,
    LogSoftmax,
    MaxPool,
    MaxPoolWithIndices,
    PRelu,
    Resize,
    Selu,
    Softmax,
    SpaceToDepth,
)
from py2onnx.ops.pinning import pin
from py2onnx.ops.rebuilding import rebuild
from py2onnx.ops.reductions import (
    AllModerate,
    ArgMax,
    ArgMin,
    CumSum,
    ReduceL1,
    ReduceL2,
    ReduceLogSum,
    ReduceLogSumExp,
    ReduceMax,
    ReduceMean,
    ReduceMin,
    ReduceProd,
    ReduceSum,
    ReduceSumSquare,
    TopK,
    Unique,
)
from py2onnx.ops.sequences import (
    ConcatFromSequence,
    Optional,
    Placeholder,
    SequenceAt,
    SequenceConstruct,
    SequenceEmpty,
    SequenceErase,
    SequenceInsert,
    SequenceLength,
    SplitToSequence,
    join_types,
)
from py2onnx.ops.shapes import (
    Concat,
    ConstantOfShape,
    Expand,
    Pad,
    RandomNormalLike,
    RandomUniformLike,
    Range,
    Reshape,
    Shape,
    ShapeLike,
    Squeeze,
    Tile,
    Transpose,
    Trilu,
    Unsqueeze,
    arange,
    full,
    shape_tensor,
    size_of,
    zeros_like,
)
from py2onnx.ops.traits import Trait, has, is_random, operators_with

__all__ = [
    "AllModerate",
    "Abs", "Acos", "Acosh", "Add", "And", "ArgMax", "ArgMin", "Asin", "Asinh", "Atan", "Atanh", "AveragePool",
    "BatchNormalization", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Builder", "Cast",
    "Ceil", "Clip", "Compress", "Concat", "ConcatFromSequence", "ConstantOfShape", "Conv", "ConvTranspose", "Cos",
    "Cosh", "CumSum", "DepthToSpace", "Det", "Div", "Einsum", "Elu", "Equal", "Erf", "Exp", "Expand", "Floor", "GRU",
    "Gather", "GatherElements", "GatherND", "Gemm", "GlobalAveragePool", "GlobalMaxPool", "Greater", "GreaterOrEqual",
    "GridSample", "HardSigmoid", "INT64_MAX", "INT64_MIN", "Identity", "IsInf", "IsNaN", "LRN", "LSTM",
    "LayerNormalization", "LeakyRelu", "Less", "LessOrEqual", "Log", "LogSoftmax", "MatMul", "Max", "MaxPool",
    "MaxPoolWithIndices", "Min", "Mod", "Mul", "Neg", "NonZero", "Not", "Operand", "Optional", "Or", "PRelu", "Pad",
    "Placeholder", "Pow", "RNN", "RandomNormalLike", "RandomUniformLike", "Range", "Reciprocal", "ReduceL1",
    "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum",
    "ReduceSumSquare", "Relu", "Reshape", "Resize", "Round", "ScatterElements", "ScatterND", "Selu", "SequenceAt",
    "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength", "Shape", "ShapeLike",
    "Sigmoid", "Sign", "Sin", "Sinh", "Slice", "Softmax", "Softplus", "Softsign", "SpaceToDepth", "Split",
    "SplitToSequence", "Sqrt", "Squeeze", "StopGradient", "Sub", "Tan", "Tanh", "Tensor", "Tile", "TopK", "Transpose",
    "Trilu", "Unique", "Unsqueeze", "Where", "Xor", "add", "arange", "as_float", "as_size", "basic_index",
    "bitwise_and", "bitwise_or", "bitwise_xor", "broadcast_dims", "check", "cond", "current", "divide", "equal",
    "fail", "floor_divide", "force", "full", "greater", "greater_equal", "is_weak", "join_types", "known",
    "left_shift", "less", "less_equal", "loop", "maximum", "may_raise", "minimum", "multiply", "normalize_axes",
    "normalize_axis", "not_equal", "pin", "power", "promote", "rebuild", "remainder", "result_type", "right_shift",
    "shape_tensor", "size_of", "slice_bounds", "subtract", "tensor", "where", "zeros_like",
    "Backward", "CustomGradient", "GradientFrom", "differentiated_as", "Trait", "has", "is_random", "operators_with",
    "Complex", "Imag", "Real", "conjugate",
]  # fmt: skip
