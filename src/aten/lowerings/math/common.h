// What the lowerings of this folder share.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "aten/lowerings/math/families.h"
#include "aten/promotion.h"
#include "base/error.h"
#include "emit/array.h"
#include "emit/floats.h"

namespace onnxsmith::aten::math {

using emit::Array;
using emit::Operand;
using emit::working_type;
using Names = std::initializer_list<std::string_view>;

/// A tensor argument.
Array input(Builder& b, const Call& call, std::string_view name = "self");
/// A tensor or a number, converted.
Array input(Builder& b, const Call& call, std::string_view name, DType dtype);
/// `self`, as float32 unless it is a float.
Array floating_input(Builder& b, const Call& call);
/// The type to which these arguments promote.
DType common_type(const Call& call, Names names = {"self", "other"});
/// `self` and `other`, converted.
std::pair<Array, Array> operands(Builder& b, const Call& call, DType dtype);
std::pair<Array, Array> operands(Builder& b, const Call& call);
/// What sums and products give: int64 for integers and bool.
DType accumulated(DType dtype);
/// The shape and type of a new tensor: from `size` and `dtype`, else from `self`.
std::pair<Shape, DType> layout_of(const Call& call, DType otherwise = DType::Float32);
/// `x` times a number argument whose default is 1.
Array scaled(const Array& x, const Datum& factor);

Ints all_axes(const Array& x);
/// Wraps each axis. A scalar has none to give.
Ints wrap_axes(const Array& x, Ints axes);
/// The axes that `dim` names; all of them if it is absent or empty.
Ints reduced_axes(const Array& x, const Call& call);
Expr element_count(const Array& x, const Ints& axes);
/// A scalar as a vector of one element, on which PyTorch lets an operator with an axis work.
Array at_least_vector(const Array& x);

/// `torch.linspace`
Array evenly_spaced(const Array& start, const Array& end, const Expr& steps);

// pointwise

Array absolute(const Array& x);
/// Whether a float's sign bit is set, in zeros too. That of NaN cannot be read.
Array sign_bit(const Array& x);
Array copy_sign(const Array& magnitude, const Array& sign);
Array truncate(const Array& x);
Array floor_divide(const Array& x, const Array& y);
Array interpolate(const Array& start, const Array& end, const Array& weight);
Array atan2(const Array& y, const Array& x);
Array hypot(const Array& x, const Array& y);
Array log_add_exp(const Array& x, const Array& y);

// reductions

Array mean(const Array& x, const Ints& axes, bool keep_dims);
Array vector_norm(const Array& x, double order, const Ints& axes, bool keep_dims);
/// The maximum or minimum, which is NaN if any element is.
Array extremum(const Array& x, const Ints& axes, bool keep_dims, bool largest);
/// The first position of `extremum`.
Array arg_extremum(const Array& x, int64_t axis, bool keep_dims, bool largest);
/// The extremum of the elements up to each one. The axis is not negative.
Array running_extremum(const Array& x, int64_t axis, bool largest);
/// Of bools.
Array any(const Array& x, const Ints& axes, bool keep_dims = false);
Array all(const Array& x, const Ints& axes, bool keep_dims = false);
/// How many bools are true.
Array count(const Array& x, const Ints& axes, bool keep_dims = false);

}  // namespace onnxsmith::aten::math
