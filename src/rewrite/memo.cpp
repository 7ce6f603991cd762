#include "rewrite/memo.h"

#include <utility>

#include "base/error.h"

namespace onnxsmith::rewrite {
namespace {

thread_local Memo* innermost = nullptr;

}  // namespace

Memo::Memo() : outer_(std::exchange(innermost, this)) {}
Memo::~Memo() { innermost = outer_; }

Memo& Memo::current() {
  if (innermost == nullptr) fail("this rule runs only in the driver");
  return *innermost;
}

}  // namespace onnxsmith::rewrite
