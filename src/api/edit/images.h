#pragma once

#include <string>
#include <vector>

#include "api/edit.h"
#include "api/edit/names.h"
#include "emit/builder.h"

namespace onnxsmith::api::editing {

/// An input that is to take images as a camera or a decoder gives them.
class ImageInput {
 public:
  /// Empty if the options ask for nothing. Throws for what does not fit the graph.
  static std::vector<ImageInput> choose(const ir::Graph& graph, const ImageOptions& options,
                                        const Aliases& aliases);

  const std::string& name() const { return name_; }
  const std::string& description() const { return description_; }

  /// Gives `input` its new type, and computes what it used to be.
  ir::Value* convert(emit::Builder& b, ir::Value& input) const;

  /// An image for the new input that stands for about `value` at the old one.
  Tensor image_for(const Tensor& value) const;
  /// What the old input has to be for this image, computed without the graph.
  Tensor value_for(Tensor image) const;

 private:
  ImageInput(const ir::Value& input, const ImageOptions& options);

  std::string name_, description_;
  DType dtype_;
  bool nhwc_, uint8_;
  /// The old input is (image - offset) * gain. Both broadcast over [N, C, H, W].
  Tensor offset_, gain_;
};

}  // namespace onnxsmith::api::editing
