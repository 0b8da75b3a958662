// The GPU memory that the fake framework gives one execution.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tests/client/fake/gpu.h"

namespace tunerd {

// Addresses only: nothing reads or writes them.
class TorchMemory {
 public:
  // `offset` misaligns the workspace.
  explicit TorchMemory(int64_t workspace_bytes, int64_t offset = 0)
      : workspace_(4 * kApart + offset), workspace_bytes_(workspace_bytes) {}

  void* x() const { return At(1 * kApart); }
  void* w() const { return At(2 * kApart); }
  void* y() const { return At(3 * kApart); }
  void* workspace() const { return At(workspace_); }

  // Such as "copy(x),plan(wy),": each piece of work, with the tensors that it
  // touches. "!" marks work on another stream than `stream`, and "?" an access
  // outside the tensors and the workspace.
  std::string Describe(const std::vector<FakeWork>& enqueued,
                       const void* stream) const {
    std::string text;
    for (const FakeWork& work : enqueued) {
      text += work.is_copy ? "copy(" : "plan(";
      for (const FakeWork::Access& access : work.accesses) {
        text += NameOf(access);
      }
      text += work.stream == stream ? ")," : ")!,";
    }
    return text;
  }

 private:
  static constexpr int64_t kApart = int64_t{1} << 40;

  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  static void* At(int64_t address) { return reinterpret_cast<void*>(address); }

  const char* NameOf(const FakeWork::Access& access) const {
    if (access.address == x()) return "x";
    if (access.address == w()) return "w";
    if (access.address == y()) return "y";
    const int64_t start =
        reinterpret_cast<int64_t>(access.address) - workspace_;
    return start >= 0 && start + access.bytes <= workspace_bytes_ ? "" : "?";
  }

  const int64_t workspace_;
  const int64_t workspace_bytes_;
};

}  // namespace tunerd
