#include "run/session.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "io/onnx.h"
#include "run/options.h"
#include "run/types.h"

namespace onnxsmith::run {
namespace {

/// Appends the tensors that a value of any kind holds, named as `Session::run` says.
void append_tensors(Value value, const std::string& name, std::vector<NamedTensor>& out) {
  const Value::Kind kind = value.kind();
  if (kind == Value::Kind::Absent) return;
  if (kind == Value::Kind::Other)
    unsupported("output {} is no tensor, sequence or map", quote(name));
  if (kind == Value::Kind::Tensor) {
    out.push_back({name, std::move(value).to_tensor()});
    return;
  }
  std::vector<Value> parts = value.parts();
  for (size_t i = 0; i < parts.size(); ++i) {
    const std::string suffix = kind == Value::Kind::Sequence ? formatted("[{}]", i)
                               : i == 0                      ? ".keys"
                                                             : ".values";
    append_tensors(std::move(parts[i]), name + suffix, out);
  }
}

/// An output that is also an input is the fed memory itself, which the output does not own.
void detach_from(std::span<const Value> inputs, Tensor& output) {
  const std::optional<Buffer> stored =
      output.dtype() != DType::String ? output.stored() : std::nullopt;
  if (!stored) return;
  const auto shares = [&](const Value& fed) {
    return fed.kind() == Value::Kind::Tensor && fed.array().data == stored->bytes.data();
  };
  if (std::ranges::any_of(inputs, shares)) {
    output = Tensor::copy_of(output.dtype(), output.dims(), stored->bytes);
  }
}

/// The tensors of a sequence input, by their names.
using Elements = std::map<std::string_view, const Tensor*>;

Value sequence_of(const Port& port, const Elements& elements) {
  std::vector<Value> ordered;
  for (size_t i = 0; i < elements.size(); ++i) {
    const std::string name = formatted("{}[{}]", port.name, i);
    const auto found = elements.find(name);
    if (found == elements.end()) {
      fail("input {} is missing. The elements of a sequence count from 0, without gaps",
           quote(name));
    }
    ordered.push_back(Value::of(*found->second));
  }
  return Value::sequence(std::move(ordered));
}

using Clock = std::chrono::steady_clock;

struct Deadline {
  std::optional<double> seconds;
  Clock::time_point start = Clock::now();

  bool passed() const {
    return seconds && std::chrono::duration<double>(Clock::now() - start).count() > *seconds;
  }
};

/// While it lives, ends a run at the deadline, or when the user asks to stop.
class Watch {
 public:
  Watch(OrtRunOptions* run, const Deadline& deadline)
      : thread_([this, run, deadline](const std::stop_token& stop) {
          if (must_end(stop, deadline)) ort().ReleaseStatus(ort().RunOptionsSetTerminate(run));
        }) {}

 private:
  bool must_end(const std::stop_token& stop, const Deadline& deadline) {
    constexpr std::chrono::milliseconds kPeriod(50);
    std::unique_lock lock(mutex_);
    try {
      while (!wake_.wait_for(lock, stop, kPeriod, [&] { return stop.stop_requested(); })) {
        check_interrupt();
        if (deadline.passed()) return true;
      }
    } catch (const Interrupted&) {
      return true;
    }
    return false;
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::jthread thread_;
};

}  // namespace

struct Session::State {
  Owned<OrtSession> session;
  std::vector<Port> inputs, outputs;
  bool interruptible, takes_cuda;

  State(Owned<OrtSession> loaded, const SessionOptions& options)
      : session(std::move(loaded)),
        inputs(read_inputs(session.get())),
        outputs(read_outputs(session.get())),
        interruptible(options.brief),
        takes_cuda(uses_cuda(options.provider)) {}

  std::vector<Value> execute(std::span<const Value> values, const Device& device,
                             std::span<const size_t> wanted, const OrtRunOptions* options) const {
    const auto binding = create<OrtIoBinding>(ort().CreateIoBinding, session.get());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (values[i].get() == nullptr) continue;
      check(ort().BindInput(binding.get(), inputs[i].name.c_str(), values[i].get()));
    }
    // A binding holds each name once, but a model or a caller may repeat one.
    std::vector<size_t> slots(wanted.empty() ? outputs.size() : wanted.size());
    std::unordered_map<std::string_view, size_t> bound;
    for (size_t i = 0; i < slots.size(); ++i) {
      const Port& port = outputs[wanted.empty() ? i : wanted[i]];
      const bool is_numbers = port.kind == Value::Kind::Tensor && port.dtype != DType::String;
      slots[i] = bound.try_emplace(port.name, bound.size()).first->second;
      check(ort().BindOutputToDevice(binding.get(), port.name.c_str(),
                                     memory_of(is_numbers ? device : Device())));
    }
    if (takes_cuda) check(ort().SynchronizeBoundInputs(binding.get()));
    check(ort().RunWithBinding(session.get(), options, binding.get()));

    std::vector<Value> results;
    results.reserve(slots.size());
    std::vector<Value> fetched;
    for (const size_t slot : slots) {
      if (fetched.empty() || fetched[slot].get() == nullptr) fetched = fetch(binding.get());
      results.push_back(std::move(fetched[slot]));
    }
    return results;
  }

  static std::vector<Value> fetch(const OrtIoBinding* binding) {
    OrtValue** values = nullptr;
    size_t count = 0;
    check(ort().GetBoundOutputValues(binding, allocator(), &values, &count));
    std::vector<Value> owned(values, values + count);
    check(ort().AllocatorFree(allocator(), static_cast<void*>(values)));
    return owned;
  }
};

Session::Session(const std::string& path, const SessionOptions& options)
    : state_(std::make_unique<State>(create<OrtSession>(ort().CreateSession, environment(),
                                                        path.c_str(), translate(options).get()),
                                     options)) {}

Session::Session(Bytes model, const SessionOptions& options)
    : state_(std::make_unique<State>(
          create<OrtSession>(ort().CreateSessionFromArray, environment(), model.data(),
                             model.size(), translate(options).get()),
          options)) {}

Session::Session(ir::Model& model, const SessionOptions& options) {
  const auto translated = translate(options);
  const io::Skeleton skeleton = io::serialize_skeleton(model);
  // ONNX Runtime copies weights while it loads, and takes them only from memory that is not its
  // own.
  std::vector<Buffer> elements;
  std::vector<Value> views;
  std::vector<const char*> names;
  std::vector<const OrtValue*> weights;
  for (const auto& [name, tensor] : skeleton.weights) {
    void* data = const_cast<std::byte*>(elements.emplace_back(tensor.bytes()).bytes.data());
    views.push_back(Value::view({.dtype = tensor.dtype(), .dims = tensor.dims(), .data = data}));
    weights.push_back(views.back().get());
    names.push_back(name.c_str());
  }
  if (!weights.empty()) {
    check(ort().AddExternalInitializers(translated.get(), names.data(), weights.data(),
                                        weights.size()));
  }
  state_ = std::make_unique<State>(
      create<OrtSession>(ort().CreateSessionFromArray, environment(), skeleton.bytes.data(),
                         skeleton.bytes.size(), translated.get()),
      options);
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

const std::vector<Port>& Session::inputs() const { return state_->inputs; }
const std::vector<Port>& Session::outputs() const { return state_->outputs; }

std::string Session::graph_name() const {
  const auto model = create<OrtModelMetadata>(ort().SessionGetModelMetadata, state_->session.get());
  return ask_text(ort().ModelMetadataGetGraphName, model.get());
}

int64_t Session::model_version() const {
  const auto model = create<OrtModelMetadata>(ort().SessionGetModelMetadata, state_->session.get());
  return ask<int64_t>(ort().ModelMetadataGetVersion, model.get());
}

std::string Session::end_profile() const {
  return ask_text(ort().SessionEndProfiling, state_->session.get());
}

std::vector<Value> Session::arrange(std::span<const NamedTensor> inputs) const {
  const std::vector<Port>& ports = state_->inputs;
  std::unordered_map<std::string_view, size_t> positions;
  for (size_t i = 0; i < ports.size(); ++i) positions.emplace(ports[i].name, i);
  std::vector<Value> values(ports.size());
  std::map<size_t, Elements> sequences;
  for (const auto& [name, tensor] : inputs) {
    const auto stem = positions.find(name.ends_with(']') ? name.substr(0, name.rfind('[')) : "");
    if (stem != positions.end() && ports[stem->second].kind == Value::Kind::Sequence) {
      sequences[stem->second][name] = &tensor;
    } else {
      const auto found = positions.find(name);
      values[found != positions.end() ? found->second : position_of(ports, name, "input")] =
          Value::of(tensor);
    }
  }
  for (const auto& [position, elements] : sequences)
    values[position] = sequence_of(ports[position], elements);
  return values;
}

std::vector<NamedTensor> Session::run(std::span<const NamedTensor> inputs,
                                      std::optional<double> most_seconds) const {
  const std::vector<Value> values = arrange(inputs);
  const auto options = create<OrtRunOptions>(ort().CreateRunOptions);
  const Deadline deadline{.seconds = most_seconds};
  std::vector<Value> results;
  try {
    std::optional<Watch> watch;
    if (state_->interruptible || most_seconds) watch.emplace(options.get(), deadline);
    results = state_->execute(values, {}, {}, options.get());
  } catch (const Error&) {
    check_interrupt();
    if (deadline.passed()) throw Timeout(formatted("it did not finish in {:.0f} s", *most_seconds));
    throw;
  }

  std::vector<NamedTensor> outputs;
  for (size_t i = 0; i < results.size(); ++i)
    append_tensors(std::move(results[i]), state_->outputs[i].name, outputs);
  for (NamedTensor& output : outputs) detach_from(values, output.tensor);
  return outputs;
}

std::vector<Value> Session::call(std::span<const Value> inputs, const Device& device,
                                 std::span<const size_t> wanted) const {
  if (device.cuda && !state_->takes_cuda) {
    fail(
        "a tensor is on a GPU, but the session is not. Pass provider='cuda', or move it to the "
        "CPU");
  }
  check_inputs(state_->inputs, inputs);
  try {
    return state_->execute(inputs, device, wanted, nullptr);
  } catch (const Error& error) {
    const std::optional<std::string> conflict = find_size_conflict(state_->inputs, inputs);
    if (conflict) fail("{}. {}", *conflict, error.what());
    throw;
  }
}

}  // namespace onnxsmith::run
