// The field numbers of onnx.proto that we interpret. All other fields pass through.
#pragma once

#include <cstdint>
#include <string_view>

// clang-format off
namespace onnxsmith::io {

struct ModelField {
  enum : uint32_t { IrVersion = 1, ProducerName = 2, ProducerVersion = 3, Graph = 7,
                    OpsetImport = 8, Function = 25 };
};
struct OpsetField {
  enum : uint32_t { Domain = 1, Version = 2 };
};
struct GraphField {
  enum : uint32_t { Node = 1, Name = 2, Initializer = 5, Input = 11, Output = 12, ValueInfo = 13,
                    SparseInitializer = 15 };
};
struct FunctionField {
  enum : uint32_t { Name = 1, Input = 4, Output = 5, Node = 7, OpsetImport = 9, Domain = 10,
                    Default = 11, ValueInfo = 12, Overload = 13 };
};
struct NodeField {
  enum : uint32_t { Input = 1, Output = 2, Name = 3, OpType = 4, Attribute = 5, Domain = 7,
                    Overload = 8 };
};
struct AttributeField {
  enum : uint32_t { Name = 1, Float = 2, Int = 3, String = 4, Tensor = 5, Graph = 6, Floats = 7,
                    Ints = 8, Strings = 9, Tensors = 10, Graphs = 11, Type = 20, Reference = 21,
                    SparseTensor = 22, SparseTensors = 23 };
};
struct TensorField {
  enum : uint32_t { Dims = 1, DataType = 2, Segment = 3, Floats = 4, Int32s = 5, Strings = 6,
                    Int64s = 7, Name = 8, RawData = 9, Doubles = 10, UInt64s = 11,
                    ExternalData = 13, DataLocation = 14 };
};
struct SparseTensorField {
  enum : uint32_t { Values = 1, Indices = 2, Dims = 3 };
};
struct EntryField {
  enum : uint32_t { Key = 1, Value = 2 };
};
struct ValueInfoField {
  enum : uint32_t { Name = 1, Type = 2 };
};
struct TypeField {
  enum : uint32_t { Tensor = 1, Sequence = 4, Denotation = 6, Optional = 9 };
};
/// Of a tensor, sequence or optional type.
struct ContainerField {
  enum : uint32_t { Element = 1, Shape = 2 };
};
struct ShapeField {
  enum : uint32_t { Dim = 1 };
};
struct DimField {
  enum : uint32_t { Value = 1, Param = 2 };
};
// clang-format on

/// An attribute's type code is one less than the number of the field that holds its value, for all
/// fields from `Float` to `Graphs`.
inline int64_t attribute_type_code(uint32_t field) { return field - 1; }

inline bool is_default_domain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

inline constexpr int64_t kExternalDataLocation = 1;
/// Before this IR version, every initializer must be listed as an input.
inline constexpr int64_t kFirstIrWithFreeInitializers = 4;

}  // namespace onnxsmith::io
