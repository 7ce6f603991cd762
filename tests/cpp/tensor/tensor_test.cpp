#include "tensor/tensor.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>

#include "base/error.h"
#include "support.h"
#include "tensor/recipes.h"
#include "tensor/stream.h"

namespace onnxsmith::tensor {
namespace {

using Doubles = std::vector<double>;

/// A recipe, and what naive loops make of the same steps.
struct Sample {
  Tensor tensor;
  Doubles values;
};

Doubles tabulate(const Ints& dims, const std::function<double(Ints)>& element) {
  Doubles values(element_count(dims));
  Ints index(dims.size(), 0);
  for (double& value : values) {
    value = element(index);
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++index[axis] < dims[axis]) break;
      index[axis] = 0;
    }
  }
  return values;
}

/// An axis of size 1 broadcasts.
double at(const Sample& x, const Ints& index) {
  const Ints& dims = x.tensor.dims();
  int64_t flat = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis)
    flat = flat * dims[axis] + index[axis] % dims[axis];
  return x.values[flat];
}

/// Its values are small integers, which every type holds exactly.
class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Sample stored(DType dtype, const Ints& dims, int64_t limit = 50) {
    Doubles values(element_count(dims));
    for (double& value : values) value = static_cast<double>(below(limit));
    return {Tensor::from_doubles(dtype, dims, values), values};
  }

  DType dtype() {
    constexpr DType kTypes[] = {DType::Float32, DType::Float16, DType::BFloat16,
                                DType::Float64, DType::UInt8,   DType::Int64};
    return kTypes[below(6)];
  }

  Sample step(const Sample& x) {
    switch (below(8)) {
      case 0:
        return reshaped(x);
      case 1:
        return sliced(x);
      case 2:
        return joined(x);
      case 3:
        return expanded(x);
      case 4:
        return {cast(x.tensor, dtype()), x.values};
      case 5:
        return combined(x);
      default:
        return permuted(x);
    }
  }

 private:
  Sample reshaped(const Sample& x) {
    Ints dims(1 + below(4), 1);
    int64_t left = x.tensor.size();
    for (int64_t prime = 2; left > 1; ++prime) {
      for (; left % prime == 0; left /= prime) dims[below(std::ssize(dims))] *= prime;
    }
    return {reshape(x.tensor, dims), x.values};
  }

  Sample permuted(const Sample& x) {
    Ints order(x.tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    const Tensor result = permute(x.tensor, order);
    return {result, tabulate(result.dims(), [&](const Ints& index) {
              Ints source(order.size());
              for (size_t i = 0; i < order.size(); ++i) source[order[i]] = index[i];
              return at(x, source);
            })};
  }

  Sample sliced(const Sample& x) {
    const int64_t axis = below(x.tensor.rank());
    const int64_t dim = x.tensor.dims()[axis];
    const int64_t step = (below(3) == 0 ? -1 : 1) * (below(3) == 0 ? 2 : 1);
    const int64_t skipped = below(dim / 3 + 1);
    const int64_t start = step > 0 ? skipped : dim - 1 - skipped;
    const int64_t count = std::max<int64_t>((dim - skipped) / std::abs(step) - below(2), 1);
    const Tensor result = slice(x.tensor, axis, start, count, step);
    return {result, tabulate(result.dims(), [&](Ints index) {
              index[axis] = start + index[axis] * step;
              return at(x, index);
            })};
  }

  Sample joined(const Sample& x) {
    const int64_t axis = below(x.tensor.rank());
    Ints dims = x.tensor.dims();
    const int64_t seam = dims[axis];
    dims[axis] = 1 + below(seam);
    const Sample y = below(2) == 0 ? x : stored(x.tensor.dtype(), dims);
    const Tensor result = concat(std::vector{x.tensor, y.tensor}, axis);
    return {result, tabulate(result.dims(), [&](Ints index) {
              if (index[axis] < seam) return at(x, index);
              index[axis] -= seam;
              return at(y, index);
            })};
  }

  Sample expanded(const Sample& x) {
    Ints dims = x.tensor.dims();
    const auto axis = dims.insert(dims.begin() + below(x.tensor.rank() + 1), 1);
    const Sample raised{reshape(x.tensor, dims), x.values};
    *axis = 2 + below(2);
    return {expand(raised.tensor, dims),
            tabulate(dims, [&](const Ints& i) { return at(raised, i); })};
  }

  Sample combined(const Sample& x) {
    if (!is_float(x.tensor.dtype())) return x;
    Ints dims = x.tensor.dims();
    for (int64_t& dim : dims) dim = below(2) == 0 ? 1 : dim;
    const Sample y = stored(x.tensor.dtype(), dims, 2);
    const bool sum = below(2) == 0;
    return {sum ? add(y.tensor, x.tensor) : multiply(x.tensor, y.tensor),
            tabulate(x.tensor.dims(), [&](const Ints& i) {
              return sum ? at(x, i) + at(y, i) : at(x, i) * at(y, i);
            })};
  }

  std::mt19937 random_;
};

bool same_bytes(Bytes a, Bytes b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); }

Tensor vector_of(DType dtype, const Doubles& values) {
  return Tensor::from_doubles(dtype, {std::ssize(values)}, values);
}

TEST_CASE("random recipes give what naive loops give, whole and in pieces") {
  for (unsigned seed = 0; seed < 250; ++seed) {
    INFO("seed ", seed);
    Generator random(seed);
    Sample x = random.stored(random.dtype(),
                             {1 + random.below(4), 2 + random.below(20), 8 + random.below(30)});
    for (int step = 0; step < 7 && x.tensor.size() < 5000; ++step) x = random.step(x);
    const Tensor expected = Tensor::from_doubles(x.tensor.dtype(), x.tensor.dims(), x.values);
    REQUIRE(x.tensor.to_doubles() == x.values);
    REQUIRE(x.tensor == expected);
    REQUIRE(x.tensor.fingerprint() == expected.fingerprint());
    const int64_t width = bits(expected.dtype()) / 8;
    for (int piece = 0; piece < 4; ++piece) {
      const int64_t first = random.below(expected.size());
      std::vector<std::byte> bytes((1 + random.below(expected.size() - first)) * width);
      x.tensor.read(first * width, bytes);
      REQUIRE(same_bytes(bytes, expected.bytes().bytes.subspan(first * width, bytes.size())));
    }
  }
}

TEST_CASE("large recipes over a mapped file stream to their places") {
  constexpr int64_t kRows = 523;
  constexpr int64_t kColumns = 1031;
  const testing::TemporaryFolder folder;
  const Sample w = Generator(1).stored(DType::Float32, {kRows, kColumns});
  const Sample scale = Generator(2).stored(DType::Float32, {kRows, 1}, 4);
  OutputFile source(folder / "source");
  // One byte in, as weights in an ONNX file are not aligned.
  write_tensors(source, std::vector<Placement>{{w.tensor, 1}});
  source.commit();
  const Tensor mapped = Tensor::view(DType::Float32, {kRows, kColumns},
                                     Buffer::map(folder / "source").part(1, w.tensor.byte_size()));

  const Tensor scaled = permute(multiply(mapped, scale.tensor), {1, 0});
  const Tensor both = cast(concat(std::vector{permute(mapped, {1, 0}), scaled}, 1), DType::Float16);
  OutputFile target(folder / "target");
  write_tensors(target, std::vector<Placement>{{mapped, both.byte_size()}, {both, 0}});
  target.commit();

  const Buffer written = Buffer::map(folder / "target");
  Doubles expected;
  for (int64_t column = 0; column < kColumns; ++column) {
    for (int64_t row = 0; row < 2 * kRows; ++row) {
      const double factor = row < kRows ? 1 : scale.values[row - kRows];
      expected.push_back(w.values[row % kRows * kColumns + column] * factor);
    }
  }
  CHECK(Tensor::view(DType::Float16, both.dims(), written.part(0, both.byte_size())).to_doubles() ==
        expected);
  CHECK(same_bytes(written.bytes.subspan(both.byte_size()), w.tensor.bytes().bytes));
}

TEST_CASE("layout steps that cancel leave the stored bytes") {
  const Tensor x = Generator(0).stored(DType::Float32, {6, 20, 30}).tensor;
  const Tensor flat = reshape(permute(x, {2, 0, 1}), {30, 120});
  CHECK(!flat.stored());
  CHECK(permute(flat, {1, 0}).stored()->bytes.data() == x.stored()->bytes.data());
  CHECK(slice(concat(std::vector{x, x}, 1), 1, 20, 20).stored()->bytes.data() ==
        x.stored()->bytes.data());
}

TEST_CASE("16-bit floats round to nearest even, in vectors and one by one") {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    std::vector<uint16_t> patterns(dtype == DType::Float16 ? 0x7c00 : 0x7f80);
    std::iota(patterns.begin(), patterns.end(), 0);
    const Tensor all =
        Tensor::copy_of(dtype, {std::ssize(patterns)}, std::as_bytes(std::span(patterns)));
    const Doubles exact = all.to_doubles();
    CHECK(exact.back() == highest(dtype));
    CHECK(exact[1] == (dtype == DType::Float16 ? 0x1p-24 : 0x1p-133));
    CHECK(cast(all, DType::Float32).to_doubles() == exact);

    Doubles ties, even, above_ties;
    for (size_t i = 0; i + 1 < exact.size(); ++i) {
      ties.push_back((exact[i] + exact[i + 1]) / 2);
      even.push_back(exact[i + i % 2]);
      above_ties.push_back(std::nextafter(ties.back(), INFINITY));
    }
    CHECK(vector_of(dtype, ties).to_doubles() == even);
    CHECK(cast(vector_of(DType::Float32, ties), dtype).to_doubles() == even);
    CHECK(vector_of(dtype, above_ties).to_doubles() == Doubles(exact.begin() + 1, exact.end()));

    const Tensor special =
        vector_of(DType::Float32, {3.4e38, -INFINITY, NAN, 0, 0, 0, 0, 0, 3.4e38, NAN});
    const Doubles narrow = cast(cast(special, dtype), DType::Float32).to_doubles();
    CHECK((narrow[0] == INFINITY && narrow[1] == -INFINITY && narrow[8] == INFINITY));
    CHECK((std::isnan(narrow[2]) && std::isnan(narrow[9])));
  }
}

TEST_CASE("casts truncate, saturate and wrap") {
  CHECK(cast(vector_of(DType::Float32, {-1.9, 1.9, 1e30, NAN}), DType::Int32).to_ints() ==
        Ints{-1, 1, INT32_MAX, 0});
  CHECK(cast(vector_of(DType::Int64, {-1, 256}), DType::UInt8).to_ints() == Ints{255, 0});
  CHECK(cast(vector_of(DType::Float32, {-0.0, 0.1}), DType::Bool).to_ints() == Ints{0, 1});
  CHECK(divide(vector_of(DType::Float64, {1, 3}), vector_of(DType::Float64, {4})).to_doubles() ==
        Doubles{0.25, 0.75});
  CHECK(subtract(vector_of(DType::Float16, {1}), vector_of(DType::Float16, {4, 0})).to_doubles() ==
        Doubles{-3, 1});
}

TEST_CASE("a uniform value is exact and the same everywhere") {
  const Tensor twos = expand(vector_of(DType::Float32, {2}), {300, 1000});
  CHECK(twos.uniform_value() == 2);
  CHECK(!concat(std::vector{reshape(twos, {300000}), vector_of(DType::Float32, {3})}, 0)
             .uniform_value());
  CHECK(!Tensor::from_ints(DType::Int64, {}, Ints{INT64_MAX}).uniform_value());
  CHECK(!Tensor::from_ints(DType::Int64, {}, Ints{(int64_t{1} << 53) + 1}).uniform_value());
  CHECK(Tensor::from_ints(DType::Int64, {}, Ints{INT64_MIN}).uniform_value() == -0x1p63);
  CHECK(!Tensor().uniform_value());
}

TEST_CASE("long and tangled recipes stay cheap") {
  const Tensor one = vector_of(DType::Float32, {1});
  Tensor chain = expand(one, {1000});
  Tensor doubled = chain;
  for (int i = 0; i < 20000; ++i) chain = add(chain, one);
  for (int i = 0; i < 100; ++i) doubled = add(doubled, doubled);
  CHECK(chain.uniform_value() == 20001);
  CHECK(doubled.uniform_value() == 0x1p100);
}

TEST_CASE("bad sizes throw") {
  const Buffer data = Buffer::own(std::string(24, '\0'));
  const Tensor x = Tensor::view(DType::Float32, {2, 3}, data);
  CHECK(Tensor::view(DType::Int4, {47}, data).byte_size() == 24);
  CHECK(Tensor::strided(DType::Float32, {3, 2}, {-1, 3}, 2, data).size() == 6);
  CHECK_THROWS_AS(Tensor::view(DType::Float32, {7}, data), Error);
  CHECK_THROWS_AS(Tensor::view(DType::Float32, {-2, -3}, data), Error);
  CHECK_THROWS_AS(Tensor::view(DType::Float32, {int64_t{1} << 62, 4}, data), Error);
  CHECK_THROWS_AS(Tensor::strided(DType::Float32, {2, 3}, {3, 1}, 1, data), Error);
  CHECK_THROWS_AS(Tensor::strided(DType::Float32, {2, 3}, {-3, 1}, 0, data), Error);
  CHECK_THROWS_AS(Tensor::strided(DType::Float32, {5}, {int64_t{1} << 62}, 0, data), Error);
  CHECK_THROWS_AS(reshape(x, {4}), Error);
  CHECK_THROWS_AS(permute(x, {1, 1}), Error);
  CHECK_THROWS_AS(slice(x, 1, 1, 2, 2), Error);
  CHECK_THROWS_AS(slice(x, 2, 0, 1), Error);
  CHECK_THROWS_AS(expand(x, {4, 3}), Error);
  CHECK_THROWS_AS(concat(std::vector{x, reshape(x, {3, 2})}, 0), Error);
  CHECK_THROWS_AS(add(x, cast(x, DType::Float64)), Error);
  CHECK_THROWS_AS(Tensor::strings({1}, {"a"}).to_ints(), Error);
}

}  // namespace
}  // namespace onnxsmith::tensor
