#include "emit/kernels.h"

#include <cstdint>

namespace onnxsmith::emit {
namespace {

using ir::Op;

constexpr uint32_t bit(DType dtype) { return uint32_t{1} << static_cast<int>(dtype); }

constexpr uint32_t kBool = bit(DType::Bool);
constexpr uint32_t kInt8 = bit(DType::Int8);
constexpr uint32_t kInt32 = bit(DType::Int32);
constexpr uint32_t kInt64 = bit(DType::Int64);
constexpr uint32_t kUInt8 = bit(DType::UInt8);
constexpr uint32_t kUInt32 = bit(DType::UInt32);
constexpr uint32_t kUInt64 = bit(DType::UInt64);
constexpr uint32_t kDouble = bit(DType::Float64);
constexpr uint32_t kBytes = kInt8 | kUInt8;
constexpr uint32_t kShorts = bit(DType::Int16) | bit(DType::UInt16);
constexpr uint32_t kWideUnsigned = kUInt32 | kUInt64;
constexpr uint32_t kWideIntegers = kInt32 | kInt64 | kWideUnsigned;
constexpr uint32_t kIntegers = kBytes | kShorts | kWideIntegers;
constexpr uint32_t kAll = ~uint32_t{0};

/// The types that the CPU provider of ONNX Runtime 1.32 lacks, up to opset 28. A type that the
/// schema rules out may be listed too.
uint32_t missing_types(Op op, int opset) {
  switch (op) {
      // clang-format off
    case Op::Acos: case Op::Acosh: case Op::Asin: case Op::Asinh: case Op::Atan: case Op::Atanh:
    case Op::Attention: case Op::AveragePool: case Op::Conv: case Op::ConvTranspose: case Op::Cosh:
    case Op::Det: case Op::Elu: case Op::Gelu: case Op::GlobalAveragePool: case Op::GlobalMaxPool:
    case Op::HardSigmoid: case Op::HardSwish: case Op::Hardmax: case Op::InstanceNormalization:
    case Op::LRN: case Op::LeakyRelu: case Op::LpPool: case Op::MaxUnpool: case Op::Mean:
    case Op::MeanVarianceNormalization: case Op::Mish: case Op::RNN: case Op::Selu: case Op::Sinh:
    case Op::Softplus: case Op::Softsign: case Op::Tan: case Op::ThresholdedRelu:
    // These two register a float64 kernel that throws.
    case Op::GRU: case Op::LSTM:
      return kDouble;
    case Op::CumSum: case Op::ReduceL1: case Op::ReduceL2: case Op::ReduceLogSum:
    case Op::ReduceLogSumExp: case Op::ReduceMax: case Op::ReduceMean: case Op::ReduceMin:
    case Op::ReduceProd: case Op::ReduceSum: case Op::ReduceSumSquare:
      return kWideUnsigned;
    // clang-format on
    case Op::ArgMax:
    case Op::ArgMin:
      return kShorts | kWideUnsigned;
    case Op::BitCast:
      return kBool;
    case Op::Clip:
      return kShorts | (opset < 12 ? kDouble : 0);
    case Op::Col2Im:
      return kBool | kIntegers | kDouble;
    case Op::DepthToSpace:
      return kBool | kShorts | kWideIntegers | (opset < 11 ? kBytes : 0);
    case Op::Einsum:
    case Op::SplitToSequence:
    case Op::Trilu:
      return kBytes | kShorts | kWideUnsigned;
    case Op::Erf:
      return kIntegers | kDouble;
    case Op::EyeLike:
      return kBool | kBytes | kShorts | kUInt32;
    case Op::Gemm:
      return kIntegers;
    case Op::GlobalLpPool:
    case Op::MaxRoiPool:
    case Op::Multinomial:
      return opset < 22 ? kDouble : kAll;
    case Op::GridSample:
      return kBool | kIntegers | (opset < 20 ? kDouble : 0);
    case Op::ImageDecoder:
      return kAll;
    case Op::Max:
    case Op::Min:
      return kShorts | (opset < 8 ? kDouble : 0);
    case Op::MaxPool:
      return opset < 8 ? kDouble : 0;
    case Op::NonZero:
      return kInt8 | kShorts | kWideUnsigned | kDouble;
    case Op::OneHot:
      return kBytes | kShorts | kInt32 | kWideUnsigned | kDouble;
    case Op::PRelu:
      return kIntegers | kDouble;
    case Op::CenterCropPad:
    case Op::Pad:
      return kShorts;
    case Op::QuantizeLinear:
      return opset < 28 ? kInt32 : kAll;
    case Op::DequantizeLinear:
      return opset < 28 ? 0 : kAll;
    case Op::Bernoulli:
    case Op::RandomNormalLike:
    case Op::RandomUniformLike:
    case Op::RoiAlign:
      return opset < 22 ? 0 : kAll;
    case Op::Relu:
      return kShorts | kInt64;
    case Op::Resize:
    case Op::Upsample:
      return kBool | kShorts | kInt64 | kWideUnsigned | kDouble;
    case Op::SpaceToDepth:
      return kBool | kShorts | kWideIntegers;
    case Op::TopK:
      return bit(DType::UInt16) | kWideUnsigned;
    case Op::Unique:
      return kBool | kUInt8 | kShorts | kInt32 | kWideUnsigned;
    case Op::Where:
      return kBool | kShorts | kUInt64;
    default:
      return 0;
  }
}

}  // namespace

bool lacks_kernel(Op op, int opset, DType dtype) {
  return (missing_types(op, opset) & bit(dtype)) != 0;
}

}  // namespace onnxsmith::emit
