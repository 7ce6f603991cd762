#include "api/edit/images.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "tensor/recipes.h"

namespace onnxsmith::api::editing {
namespace {

using Doubles = std::vector<double>;

constexpr double kBrightest = 255;
const Ints kToChannelsFirst = {0, 3, 1, 2};
const Ints kToChannelsLast = {0, 2, 3, 1};

bool is_float_batch(const ir::Value* input) {
  return is_float(input->dtype()) && is_arithmetic(input->dtype()) && input->has_shape() &&
         input->rank() == 4 && !input->default_value;
}

bool may_be_colours(const sym::Expr& size) { return size == 1 || size == 3 || size == 4; }

/// As models from TensorFlow have them.
bool has_channels_last(const ir::Value& input) {
  return !may_be_colours(input.dim(1)) && may_be_colours(input.dim(3));
}

ir::Values find_images(const ir::Graph& graph) {
  ir::Values images;
  std::ranges::copy_if(graph.inputs(), std::back_inserter(images), is_float_batch);
  if (images.size() > 1) {
    std::erase_if(images,
                  [](const ir::Value* input) { return input->dim(1) != 3 && input->dim(3) != 3; });
  }
  if (!images.empty()) return images;
  std::vector<std::string> inputs;
  for (const ir::Value* input : graph.inputs()) {
    if (!input->default_value)
      inputs.push_back(quote(input->name) + " " + printable(to_string(input->type)));
  }
  fail(
      "no input is clearly an image. The model takes {}. Name a float input of rank 4 with "
      "--image-inputs",
      inputs.empty() ? "none" : join(inputs, ", "));
}

double scale_of(const ImageOptions& options) {
  const auto above_one = [](double number) { return std::abs(number) > 1; };
  const bool in_pixel_values = std::ranges::any_of(options.mean, above_one) ||
                               std::ranges::any_of(options.deviation, above_one);
  return options.scale.value_or(options.uint8 && !in_pixel_values ? 1 / kBrightest : 1);
}

std::string spelled(const Doubles& numbers) {
  std::vector<std::string> parts;
  for (const double number : numbers) parts.push_back(formatted("{:g}", number));
  return parts.size() == 1 ? parts[0] : "[" + join(parts, ", ") + "]";
}

std::string formula(const ImageOptions& options) {
  const double scale = scale_of(options);
  std::string text = scale == 1                ? "x"
                     : scale == 1 / kBrightest ? "x / 255"
                                               : formatted("x * {:g}", scale);
  if (!options.mean.empty()) text += " - " + spelled(options.mean);
  if (options.deviation.empty()) return text;
  return (text == "x" ? text : "(" + text + ")") + " / " + spelled(options.deviation);
}

}  // namespace

std::vector<ImageInput> ImageInput::choose(const ir::Graph& graph, const ImageOptions& options,
                                           const Aliases& aliases) {
  if (!options.nhwc && !options.uint8 && !options.scale && options.mean.empty() &&
      options.deviation.empty()) {
    if (!options.inputs.empty())
      fail(
          "the image inputs are named, but not what to change: --nhwc, --uint8, --mean, --std or "
          "--scale");
    return {};
  }
  const Names names(graph, aliases);
  ir::Values inputs;
  for (const std::string& name : names.resolve(options.inputs)) {
    inputs.push_back(&names.at(name));
    if (std::ranges::count(graph.inputs(), inputs.back()) == 0 || !is_float_batch(inputs.back()))
      fail("{} is {}, but an image must be a float input of rank 4", quote(name),
           printable(to_string(inputs.back()->type)));
  }
  std::vector<ImageInput> images;
  for (const ir::Value* input : inputs.empty() ? find_images(graph) : inputs)
    images.push_back(ImageInput(*input, options));
  return images;
}

ImageInput::ImageInput(const ir::Value& input, const ImageOptions& options)
    : name_(input.name), dtype_(input.dtype()), nhwc_(options.nhwc), uint8_(options.uint8) {
  const int64_t axis = has_channels_last(input) ? 3 : 1;
  if (nhwc_ && axis == 3)
    fail("{} is {}, which has its channels last already", quote(name_),
         printable(to_string(input.type)));
  const auto count =
      static_cast<int64_t>(std::max({options.mean.size(), options.deviation.size(), size_t{1}}));
  const int64_t channels = input.dim(axis).constant().value_or(count);
  const auto per_channel = [&](const Doubles& given, double otherwise, std::string_view label) {
    if (given.size() <= 1) return Doubles(count, given.empty() ? otherwise : given[0]);
    if (std::ssize(given) != channels) {
      fail("the {} has {} numbers, but {} has {} channel{}. Write decimals with a point, as in 0.5",
           label, given.size(), quote(name_), channels, channels == 1 ? "" : "s");
    }
    return given;
  };
  Doubles offset = per_channel(options.mean, 0, "mean");
  Doubles gain = per_channel(options.deviation, 1, "deviation");
  const double scale = scale_of(options);
  for (size_t i = 0; i < gain.size(); ++i) {
    offset[i] /= scale;
    gain[i] = scale / gain[i];
    const bool in_range =
        std::abs(offset[i]) <= highest(dtype_) && std::abs(gain[i]) <= highest(dtype_);
    if (!in_range || gain[i] == 0)
      fail("the scale and the deviation must not be 0, and with the mean must stay within {}",
           onnxsmith::name(dtype_));
  }
  Ints dims(4, 1);
  dims[axis] = count;
  offset_ = Tensor::from_doubles(dtype_, dims, offset);
  gain_ = Tensor::from_doubles(dtype_, dims, gain);
  description_ = formatted("Made {} take {} images{}", quote(name_),
                           onnxsmith::name(uint8_ ? DType::UInt8 : dtype_),
                           nhwc_ ? " with channels last" : "");
  if (uint8_ || formula(options) != "x")
    description_ += ", which the model reads as " + formula(options);
}

ir::Value* ImageInput::convert(emit::Builder& b, ir::Value& input) const {
  const ir::Shape shape = input.shape();
  if (uint8_) input.type.dtype = DType::UInt8;
  if (nhwc_) input.type.shape = {shape[0], shape[2], shape[3], shape[1]};
  input.declaration.type.clear();
  // Bytes are the cheapest to move, and the gain comes last so that a layer can take it in.
  ir::Value* x =
      emit::cast(b, nhwc_ ? emit::transpose(b, &input, kToChannelsFirst) : &input, dtype_);
  if (offset_.uniform_value() != 0) x = emit::sub(b, x, b.constant(offset_));
  return gain_.uniform_value() != 1 ? emit::mul(b, x, b.constant(gain_)) : x;
}

Tensor ImageInput::image_for(const Tensor& value) const {
  Tensor image = tensor::add(tensor::divide(value, gain_), offset_);
  if (uint8_) {
    // Wrapping, unlike clamping, leaves generated values varied.
    Doubles pixels = image.to_doubles();
    for (double& pixel : pixels) {
      pixel = std::isfinite(pixel) ? std::round(pixel) : 0;
      pixel -= (kBrightest + 1) * std::floor(pixel / (kBrightest + 1));
    }
    image = Tensor::from_doubles(DType::UInt8, image.dims(), pixels);
  }
  return nhwc_ ? tensor::permute(image, kToChannelsLast) : image;
}

Tensor ImageInput::value_for(Tensor image) const {
  if (nhwc_) image = tensor::permute(image, kToChannelsFirst);
  return tensor::multiply(tensor::subtract(tensor::cast(image, dtype_), offset_), gain_);
}

}  // namespace onnxsmith::api::editing
