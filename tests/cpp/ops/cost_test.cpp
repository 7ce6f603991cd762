#include "ops/cost.h"

#include <doctest/doctest.h>

#include "io/onnx.h"
#include "ops/infer.h"

namespace onnxsmith::ops {
namespace {

std::unique_ptr<ir::Model> inferred(const std::string& inputs, const std::string& node) {
  auto model =
      io::parse_text(R"(<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]> g ()" +
                     inputs + ") => (float[] y) { y = " + node + " }");
  infer(*model);
  return model;
}

std::string work(const std::string& inputs, const std::string& node) {
  const auto cost = multiply_adds(*inferred(inputs, node)->graph().last());
  return cost ? to_string(*cost) : "unknown";
}

TEST_CASE("multiply-adds of convolutions") {
  CHECK(work("float[n,3,32,32] x, float[8,3,3,3] w", "Conv(x, w)") == "194400*n");
  CHECK(work("float[1,4,5] x, float[4,1,3] w", "Conv<group=4>(x, w)") == "36");
  CHECK(work("float[1,4,5] x, float[4,2,3] w", "ConvTranspose<strides=[2]>(x, w)") == "120");
  CHECK(work("uint8[1,4,5] x, uint8[2,4,3] w, float s, uint8 z",
             "QLinearConv(x, s, z, w, s, z, s, z)") == "72");
}

TEST_CASE("multiply-adds of products") {
  CHECK(work("float[n,2,3] a, float[3,5] b", "MatMul(a, b)") == "30*n");
  CHECK(work("float[2,3] a, float[7,3,5] b", "MatMul(a, b)") == "210");
  CHECK(work("float[2,3] a, float[3] b", "MatMul(a, b)") == "6");
  CHECK(work("float[3,2] a, float[5,3] b", "Gemm<transA=1, transB=1>(a, b)") == "30");
  CHECK(work("float[n,32] a, uint8[8,1,16] b", "com.microsoft.MatMulNBits<N=8>(a, b)") == "256*n");
  CHECK(work("float[n,2,3] a, float[1,3,5] b", R"(Einsum<equation="...ij,...jk">(a, b))") ==
        "30*n");
  CHECK(work("float[2,3] a, float[3,5] b, float[5,7] c",
             R"(Einsum<equation="ij,jk,kl->il">(a, b, c))") == "100");
  CHECK(work("float[2,3] a", R"(Einsum<equation="ij->ji">(a))") == "0");
  CHECK(work("float[] a, float[3,5] b", "MatMul(a, b)") == "unknown");
  CHECK(work("float[] a", "Relu(a)") == "0");
}

TEST_CASE("multiply-adds of attention and recurrent layers") {
  CHECK(work("float[n,4,3,8] q, float[n,2,5,8] k, float[n,2,5,2] v", "Attention(q, k, v)") ==
        "600*n");
  CHECK(work("float[1,3,8] q, float[1,2,4,4] p",
             "com.microsoft.MultiHeadAttention(q, q, q, , , , p, p)") == "336");
  CHECK(work("float[1,3,8] x, float[8,24] w", "com.microsoft.Attention(x, w)") == "720");
  CHECK(work("float[t,2,3] x, float[1,16,3] w, float[1,16,4] r", "LSTM<hidden_size=4>(x, w, r)") ==
        "224*t");
}

TEST_CASE("bytes of a node") {
  const auto model = inferred("float[n,3,32,32] x, float[8,3,3,3] w", "Conv(x, w)");
  const sym::Expr bytes = *bytes_moved(*model->graph().last());
  CHECK(to_string(bytes) == "41088*n + 864");
  CHECK(estimate(bytes, 2) == 83040);
  CHECK(byte_size(*inferred("int4[3] x", "Identity(x)")->graph().inputs()[0]) == 2);
}

}  // namespace
}  // namespace onnxsmith::ops
