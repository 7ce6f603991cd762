#pragma once

#include <cstdint>
#include <string_view>

// clang-format off
/// The operators of ONNX's default domain, in any opset.
#define ONNXSMITH_STANDARD_OPS(X) \
  X(Abs) X(Acos) X(Acosh) X(Add) X(AffineGrid) X(And) X(ArgMax) X(ArgMin) X(Asin) X(Asinh) \
  X(Atan) X(Atanh) X(Attention) X(AveragePool) X(BatchNormalization) X(Bernoulli) X(BitCast) \
  X(BitShift) X(BitwiseAnd) X(BitwiseNot) X(BitwiseOr) X(BitwiseXor) X(BlackmanWindow) X(Cast) \
  X(CastLike) X(CausalConvWithState) X(Ceil) X(Celu) X(CenterCropPad) X(Clip) X(Col2Im) \
  X(Compress) X(Concat) X(ConcatFromSequence) X(Constant) X(ConstantOfShape) X(Conv) \
  X(ConvInteger) X(ConvTranspose) X(Cos) X(Cosh) X(CumProd) X(CumSum) X(DFT) X(DeformConv) \
  X(DepthToSpace) X(DequantizeLinear) X(DequantizePacked) X(Det) X(Div) X(Dropout) \
  X(DynamicQuantizeLinear) X(Einsum) X(Elu) X(Equal) X(Erf) X(Exp) X(Expand) X(Expm1) X(EyeLike) \
  X(Flatten) X(Floor) X(GRU) X(Gather) X(GatherElements) X(GatherND) X(GeGLU) X(Gelu) X(Gemm) \
  X(GlobalAveragePool) X(GlobalLpPool) X(GlobalMaxPool) X(Greater) X(GreaterOrEqual) \
  X(GridSample) X(GroupNormalization) X(GroupedMatMul) X(HammingWindow) X(HannWindow) \
  X(HardSigmoid) X(HardSwish) X(Hardmax) X(Identity) X(If) X(ImageDecoder) \
  X(InstanceNormalization) X(IsInf) X(IsNaN) X(LRN) X(LSTM) X(LayerNormalization) X(LeakyRelu) \
  X(Less) X(LessOrEqual) X(LinearAttention) X(Log) X(Log1p) X(LogCumSumExp) X(LogSoftmax) \
  X(Loop) X(LpNormalization) X(LpPool) X(MatMul) X(MatMulInteger) X(Max) X(MaxPool) \
  X(MaxRoiPool) X(MaxUnpool) X(Mean) X(MeanVarianceNormalization) X(MelWeightMatrix) X(Min) \
  X(Mish) X(Mod) X(Mul) X(Multinomial) X(Neg) X(NegativeLogLikelihoodLoss) X(NonMaxSuppression) \
  X(NonZero) X(Not) X(OneHot) X(Optional) X(OptionalGetElement) X(OptionalHasElement) X(Or) \
  X(PRelu) X(Pack) X(Pad) X(Pow) X(QLinearConv) X(QLinearMatMul) X(QuantizeLinear) \
  X(RMSNormalization) X(RNN) X(RandomNormal) X(RandomNormalLike) X(RandomUniform) \
  X(RandomUniformLike) X(Range) X(Reciprocal) X(ReduceL1) X(ReduceL2) X(ReduceLogSum) \
  X(ReduceLogSumExp) X(ReduceMax) X(ReduceMean) X(ReduceMin) X(ReduceProd) X(ReduceSum) \
  X(ReduceSumSquare) X(RegexFullMatch) X(Relu) X(Reshape) X(Resize) X(ReverseSequence) \
  X(RoiAlign) X(RotaryEmbedding) X(Round) X(STFT) X(Scan) X(Scatter) X(ScatterElements) \
  X(ScatterND) X(Selu) X(SequenceAt) X(SequenceConstruct) X(SequenceEmpty) X(SequenceErase) \
  X(SequenceInsert) X(SequenceLength) X(SequenceMap) X(Shape) X(Shrink) X(Sigmoid) X(Sign) \
  X(Sin) X(Sinh) X(Size) X(Slice) X(Softmax) X(SoftmaxCrossEntropyLoss) X(Softplus) X(Softsign) \
  X(SpaceToDepth) X(Split) X(SplitToSequence) X(Sqrt) X(Squeeze) X(StringConcat) \
  X(StringNormalizer) X(StringSplit) X(Sub) X(Sum) X(SwiGLU) X(Swish) X(Tan) X(Tanh) \
  X(TensorScatter) X(TfIdfVectorizer) X(ThresholdedRelu) X(Tile) X(TopK) X(Transpose) X(Trilu) \
  X(Unique) X(Unpack) X(Unsqueeze) X(Upsample) X(Where) X(Xor)

/// Operations that stay one node, at any opset, until legalization. `ops/composites.h` defines them.
#define ONNXSMITH_COMPOSITE_OPS(X) \
  X(CompositeAttention) X(CompositeGelu) X(CompositeGroupNorm) X(CompositeLayerNorm) \
  X(CompositeResize) X(CompositeRmsNorm)
// clang-format on

namespace onnxsmith::ir {

enum class Op : uint8_t {
  /// Anything else: another domain's operator, a function call, a plugin.
  Other,
  /// Reads a graph's outputs, so that every use of a value is a node.
  Return,
#define ONNXSMITH_ENUMERATOR(name) name,
  ONNXSMITH_STANDARD_OPS(ONNXSMITH_ENUMERATOR) ONNXSMITH_COMPOSITE_OPS(ONNXSMITH_ENUMERATOR)
#undef ONNXSMITH_ENUMERATOR
};
inline constexpr int kOpCount = static_cast<int>(Op::CompositeRmsNorm) + 1;

std::string_view name(Op op);
/// `Op::Other` unless it is a standard operator.
Op find_op(std::string_view domain, std::string_view op_type);
inline bool is_composite(Op op) { return op >= Op::CompositeAttention; }

}  // namespace onnxsmith::ir
