// Tells ONNX files from what is often mistaken for one, and hands them to the decoder.
#include <array>
#include <cstring>

#include "io/libonnx.h"
#include "io/onnx.h"
#include "io/onnx_decoder.h"
#include "io/wire.h"

namespace onnxsmith::io {
namespace {

struct Signature {
  std::string_view start;
  std::string_view explanation;
};

constexpr std::string_view kWebPage =
    "it is an HTML page, not a model. Download the file itself instead of the page about it";

constexpr std::array kSignatures = {
    Signature{"version https://git-lfs",
              "it is a Git LFS pointer, not the model. Fetch the model with `git lfs pull`"},
    Signature{"<!", kWebPage},
    Signature{"<html", kWebPage},
    Signature{"<HTML", kWebPage},
    Signature{"<head", kWebPage},
    Signature{"<?xml", "it is an XML document, not an ONNX model"},
    Signature{"PK\x03\x04",
              "it is a zip archive, as torch.save and torch.export.save write, not an ONNX model. "
              "Convert a .pt2 file with `onnxsmith export`, and a module with `onnxsmith.export`"},
    Signature{"\x80\x02\x8a\x0a",
              "it was written by torch.save, and is not an ONNX model. Load it in Python and "
              "convert it with `onnxsmith.export`"},
    Signature{"\x1f\x8b", "it is compressed with gzip. Unpack it first"},
    Signature{"GGUF", "it is a GGUF file, not an ONNX model"},
    Signature{"\x93NUMPY", "it is a NumPy array, not an ONNX model"},
    Signature{"\x89HDF", "it is an HDF5 file, not an ONNX model"},
};

/// The length of a JSON header, then that header.
bool is_safetensors(std::string_view content) {
  uint64_t length = 0;
  if (content.size() <= sizeof length) return false;
  std::memcpy(&length, content.data(), sizeof length);
  return length <= content.size() && content[sizeof length] == '{';
}

void refuse_other_formats(std::string_view content) {
  const std::string_view text = trim(content);
  if (text.empty()) fail("it is empty. Check the download or export that wrote it");
  if (is_safetensors(content)) {
    fail(
        "it is a safetensors file, which holds weights but no graph. Load it into its PyTorch "
        "model and convert that with `onnxsmith.export`");
  }
  for (const auto& [start, explanation] : kSignatures) {
    if (text.starts_with(start)) fail("{}", explanation);
  }
}

/// Text begins with its header or a comment. Neither character is a valid protobuf tag.
bool is_text(std::string_view content) {
  const std::string_view text = trim(content);
  return text.starts_with('<') || text.starts_with('#');
}

std::unique_ptr<ir::Model> decode_text(std::string_view text, DataFolder& folder) {
  return decode_model(Buffer::own(text_to_proto(text)), folder);
}

std::unique_ptr<ir::Model> decode(const Buffer& file, DataFolder& folder,
                                  const std::string& label) {
  const std::string_view content = wire::as_text(file.bytes);
  try {
    refuse_other_formats(content);
    if (is_text(content)) return decode_text(content, folder);
    return decode_model(file, folder);
  } catch (const wire::Malformed& error) {
    // Every writer begins with the IR version.
    if (!content.starts_with('\x08')) {
      fail("cannot read {}: it is not an ONNX model ({})", label, error.what());
    }
    fail("cannot read {}: it is truncated or damaged ({}). Download or export it again", label,
         error.what());
  } catch (const Unsupported& error) {
    unsupported("cannot read {}: {}", label, error.what());
  } catch (const Error& error) {
    fail("cannot read {}: {}", label, error.what());
  }
}

}  // namespace

std::unique_ptr<ir::Model> read_model(const std::string& path) {
  uint64_t bytes = 0;
  return read_model(path, bytes);
}

std::unique_ptr<ir::Model> read_model(const std::string& path, uint64_t& bytes) {
  const Buffer file = Buffer::map(path);
  DataFolder folder = DataFolder::of_model(path);
  auto model = decode(file, folder, "'" + printable(path) + "'");
  bytes = file.bytes.size() + folder.total_bytes();
  return model;
}

std::unique_ptr<ir::Model> parse_model(const Buffer& bytes,
                                       const std::optional<std::string>& folder) {
  DataFolder data_folder(folder);
  return decode(bytes, data_folder, "the model");
}

std::unique_ptr<ir::Model> parse_text(std::string_view text) {
  DataFolder none(std::nullopt);
  return decode_text(text, none);
}

}  // namespace onnxsmith::io
