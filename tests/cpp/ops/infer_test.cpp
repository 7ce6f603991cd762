// That facts are true is tested against ONNX Runtime, in Python. Here: that they are sharp, and
// that they stop where they must.
#include "ops/infer.h"

#include <doctest/doctest.h>

#include <random>

#include "base/error.h"
#include "io/onnx.h"
#include "ops/schema.h"

namespace onnxsmith::ops {
namespace {

std::unique_ptr<ir::Model> inferred(const std::string& inputs, const std::string& nodes,
                                    const std::string& functions = "") {
  auto model = io::parse_text(R"(<ir_version: 9, opset_import: ["" : 18, "local" : 1]> g ()" +
                              inputs + R"() => (float[] y)
      <int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2}, int64[1] v4 = {4}, int64[1] last = {-1},
       int64[1] end = {9223372036854775807}, int64[1] begin = {-9223372036854775807},
       int64 s0 = {0}, int64 s1 = {1}, int64 s2 = {2}, float two = {2}, float third = {0.3333333},
       bool yes = {1}> {)" + nodes +
                              "}" + functions);
  infer(*model);
  return model;
}

/// The type of `y`, and its contents if it has any.
std::string facts(const std::string& inputs, const std::string& nodes,
                  const std::string& functions = "") {
  const auto model = inferred(inputs, nodes, functions);
  for (ir::Node* node : model->graph().nodes()) CHECK_FALSE(infer(*node));
  const ir::Value& y = *model->graph().outputs()[0];
  return to_string(y.type) + (y.contents ? " = " + sym::to_string(*y.contents) : "");
}

constexpr const char* kSizes = "s = Shape(x) n = Gather(s, v0) m = Gather(s, v1) ";

std::string of_matrix(const std::string& nodes) { return facts("float[n,m] x", kSizes + nodes); }

TEST_CASE("shape arithmetic") {
  CHECK(of_matrix("a = Mul(n, v4) b = Div(a, v2) y = Concat<axis=0>(b, m)") ==
        "int64[2] = [2*n, m]");
  CHECK(of_matrix("y = ReduceProd<keepdims=0>(s)") == "int64[] = [n*m]");
  CHECK(of_matrix("y = Slice(s, last, begin, v0, last)") == "int64[2] = [m, n]");
  CHECK(of_matrix("e = Equal(s, last) y = Where(e, v1, s)") == "int64[2] = [n, m]");
  CHECK(of_matrix("y = Greater(n, v0)") == "bool[1]");
  CHECK(of_matrix("k = Gather(s, s0) y = Range(s1, k, s2)") == "int64[floor(n/2)]");
  CHECK(of_matrix("y = Cast<to=6>(s)") == "int32[2] = [n, m]");
  CHECK(of_matrix("a = Cast<to=3>(n) y = Cast<to=7>(a)") == "int64[1] = [?]");
  CHECK(of_matrix("a = Mul(n, m) y = Cast<to=6>(a)") == "int32[1]");
  CHECK(of_matrix("a = Cast<to=1>(n) b = Div(a, two) c = Ceil(b) y = Cast<to=7>(c)") ==
        "int64[1] = [floor((n + 1)/2)]");
  CHECK(of_matrix("a = Cast<to=1>(n) b = Mul(a, third) y = Cast<to=7>(b)") == "int64[1] = [?]");
}

TEST_CASE("Reshape knows that a computed 0 copies a size") {
  CHECK(of_matrix("t = Concat<axis=0>(v0, last, v2) y = Reshape(x, t)") ==
        "float32[n, floor(m/2), 2]");
  CHECK(of_matrix("t = Concat<axis=0>(m, n) y = Reshape(x, t)") == "float32[m, n]");
  // At m = 0 the result is [n, 0].
  CHECK(of_matrix("t = Concat<axis=0>(m, last) y = Reshape(x, t)") == "float32[?, ?]");
  CHECK(of_matrix("t = Concat<axis=0>(m, last) y = Reshape<allowzero=1>(x, t)") == "float32[m, n]");
}

TEST_CASE("a size with which the model cannot run at 0 is positive from the start") {
  const std::string first = "t = Concat<axis=0>(m, last) a = Reshape(x, t) ";
  const std::string second = "u = Concat<axis=0>(last, v1, m) b = Reshape(a, u) ";
  CHECK(of_matrix(first + second + "y = Relu(b)") == "float32[n, 1, m]");
  CHECK(of_matrix(first + second + "y = Relu(a)") == "float32[?, ?]");
}

TEST_CASE("Slice clamps") {
  CHECK(of_matrix("y = Slice(x, v0, end, v1)") == "float32[n, m]");
  CHECK(of_matrix("y = Slice(x, v1, end, v1)") == "float32[n, max(m - 1, 0)]");
  CHECK(of_matrix("y = Slice(x, v0, last, v1)") == "float32[n, max(m - 1, 0)]");
  CHECK(of_matrix("y = Slice(x, last, end, v1)") == "float32[n, min(m, 1)]");
  CHECK(of_matrix("y = Slice(x, last, begin, v1, last)") == "float32[n, m]");
  CHECK(of_matrix("y = Slice(x, v0, n, v1)") == "float32[n, min(n, m)]");
}

TEST_CASE("windows") {
  CHECK(facts("float[n,3,h] x, float[8,3,3] w",
              "a = Conv<strides=[2], pads=[1,1]>(x, w) "
              "y = MaxPool<kernel_shape=[3], strides=[2], pads=[1,1]>(a)") ==
        "float32[n, 8, floor((h + 3)/4)]");
  CHECK(facts("float[n,3,h] x", "y = MaxPool<kernel_shape=[2], strides=[2], ceil_mode=1>(x)") ==
        "float32[n, 3, floor((h + 1)/2)]");
}

TEST_CASE("sizes that depend on data are shared") {
  const auto model =
      inferred("float[n] x, int64[1] k", "i = NonZero(x) t = Transpose(i) y = ConstantOfShape(k)");
  const auto nodes = model->graph().nodes();
  CHECK(nodes[0]->output()->dim(1) == nodes[1]->output()->dim(0));
  CHECK(nodes[2]->output()->dim(0) == model->graph().inputs()[1]->contents->at(0));
}

TEST_CASE("symbols stay in their body") {
  CHECK(of_matrix(R"(y = Loop(s2, yes, x) <body = b (int64 i, bool c, float[1,1] v) => (c, w) {
    w = Concat<axis=0>(v, x) }>)") == "float32[?, m]");
  CHECK(of_matrix(R"(y = Loop(s2, yes) <body = b (int64 i, bool c) => (c, w) {
    w = Neg(x) }>)") == "float32[2, n, m]");
  CHECK(of_matrix(R"(y = Loop(s2, yes) <body = b (int64 i, bool c) => (c, w) {
    w = Identity(i) }>)") == "int64[2] = [?, ?]");
  CHECK(of_matrix(R"(c = Less(n, m) y = If(c) <then_branch = a () => (p) { p = Neg(x) },
    else_branch = b () => (q) { q = Concat<axis=1>(x, x) }>)") == "float32[n, ?]");

  const auto model =
      inferred("float[n] x, int64[2] k",
               "q = SplitToSequence(x, k) a = SequenceAt(q, s0) y = SequenceAt(q, s1)");
  const auto nodes = model->graph().nodes();
  CHECK(nodes[1]->output()->dim(0) != nodes[2]->output()->dim(0));
}

TEST_CASE("each call of a function has its own facts") {
  CHECK(facts("float[n,m] x", "a = local.twice<along=0>(x) y = local.twice<along=1>(a)",
              R"(<domain: "local", opset_import: ["" : 18]>
                 twice <along> (p) => (q) { q = Concat<axis: int = @along>(p, p) })") ==
        "float32[2*n, 2*m]");
}

TEST_CASE("a node that can never run") {
  const auto model = inferred("float[2] x, float[3] z", "y = Add(x, z)");
  CHECK(to_string(model->graph().outputs()[0]->type) == "unknown");
  CHECK_THROWS_WITH_AS(infer(*model->graph().first()), doctest::Contains("do not broadcast"),
                       Error);
}

TEST_CASE("malformed nodes are refused or passed over") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const Ints numbers = {0, 1, 1, 2, 3, -1, -2, 70, INT64_MAX, INT64_MIN};
  const auto some_numbers = [&](size_t count) {
    Ints some(count);
    for (int64_t& number : some) number = numbers[random() % numbers.size()];
    return some;
  };
  const auto some_value = [&](ir::Model& model) -> ir::Value* {
    Ints dims(random() % 5);
    for (int64_t& dim : dims) dim = random() % 3;
    const size_t kind = random() % 8;
    if (kind == 0) return nullptr;
    if (kind == 1) return model.graph().add_input("", {});
    if (kind > 4) {
      if (kind > 5) dims = {static_cast<int64_t>(random() % 5)};
      const Ints elements = some_numbers(element_count(dims));
      return model.new_constant(Tensor::from_ints(DType::Int64, dims, elements));
    }
    ir::Shape shape = ir::to_shape(dims);
    if (kind == 2 && !shape.empty()) shape.back() = sym::Expr::unknown();
    return model.graph().add_input("", ir::Type::tensor(DType::Float32, shape));
  };
  int refused = 0;
  for (int round = 0; round < 100 * ir::kOpCount; ++round) {
    ir::Model model(7 + static_cast<int>(random() % (newest_opset() - 6)));
    ir::Values inputs(random() % 5);
    for (ir::Value*& input : inputs) input = some_value(model);
    ir::Attributes attributes;
    for (const char* name : {"axis", "batch_dims", "blocksize", "group", "k", "keepdims", "end",
                             "new_axis", "num_outputs", "q_num_heads", "start", "to"}) {
      if (random() % 3 == 0) attributes.set(name, some_numbers(1)[0]);
    }
    for (const char* name :
         {"axes", "dilations", "kernel_shape", "pads", "perm", "split", "strides"}) {
      if (random() % 4 == 0) attributes.set(name, some_numbers(random() % 4));
    }
    const auto op = static_cast<ir::Op>(round % ir::kOpCount);
    if (op == ir::Op::Return) continue;
    ir::Node& node =
        *model.graph().insert(model.graph().end(), op, inputs, attributes, random() % 4);
    try {
      infer(node);
    } catch (const Error&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

TEST_CASE("schemas") {
  CHECK(since_version(ir::Op::Pad, 12) == 11);
  CHECK_FALSE(exists(ir::Op::Gelu, 19));
  CHECK_FALSE(exists(ir::Op::Upsample, 10));
  CHECK(accepts(ir::Op::Max, 12, 3, DType::Int64));
  CHECK_FALSE(accepts(ir::Op::Max, 11, 3, DType::Int64));
  CHECK(has_attribute(ir::Op::ReduceMean, 17, "axes"));
  CHECK(output_type_variable(ir::Op::Equal, 13, 0) == "T1");
  CHECK(lowest_ir_version(18) == 8);
}

}  // namespace
}  // namespace onnxsmith::ops
