#pragma once

#include <vector>

#include "conv/problem.h"
#include "tuner/verify/verifier.h"

namespace tunerd {

// The worker's own element functions, run on the CPU over host memory.
class HostInspector : public Inspector {
 public:
  void FillRandom(Format format, void* data, int64_t count, double scale,
                  uint64_t seed) override {
    for (int64_t i = 0; i < count; ++i) {
      StoreBits(format, data, i,
                Encode(format, RandomElement(seed, i) * scale));
    }
  }

  void Poison(void* data, size_t bytes) override {
    memset(data, kPoison, bytes);
  }

  absl::StatusOr<std::vector<Sum>> Reference(
      const Geometry& geometry, absl::Span<const Index> outputs) override {
    std::vector<Sum> sums;
    for (const Index& out : outputs)
      sums.push_back(PartialSum(geometry, out, 0, 1));
    return sums;
  }

  absl::StatusOr<Observation> Observe(
      Format format, const void* output, int64_t span,
      const std::array<const void*, 4>& guards,
      absl::Span<const int64_t> offsets) override {
    Observation seen;
    for (int64_t i = 0; i < span; ++i) Count(format, output, i, seen.output);
    for (size_t i = 0; i < guards.size(); ++i) {
      const auto* bytes = static_cast<const unsigned char*>(guards[i]);
      seen.trampled[i] =
          kGuardBytes - std::count(bytes, bytes + kGuardBytes, kPoison);
    }
    for (const int64_t i : offsets)
      seen.samples.push_back(LoadBits(format, output, i));
    return seen;
  }

  void Copy(void* to, const void* from, size_t bytes) override {
    memcpy(to, from, bytes);
  }

  absl::StatusOr<uint64_t> CountDifferent(Format format, const void* a,
                                          const void* b, int64_t span,
                                          double most) override {
    uint64_t count = 0;
    for (int64_t i = 0; i < span; ++i) count += Differs(format, a, b, i, most);
    return count;
  }
};

// Host memory with room for guards on both sides.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t bytes) : block_(bytes + 2 * kGuardBytes) {}
  GuardedBytes(const v1::Tensor& tensor, v1::DataType dtype)
      : GuardedBytes(Span(tensor) * ElementBytes(dtype)) {}

  char* data() { return block_.data() + kGuardBytes; }
  size_t size() const { return block_.size() - 2 * kGuardBytes; }

 private:
  std::vector<char> block_;
};

// Calls `visit` with every index of a tensor, the last axis fastest.
template <typename Visit>
void ForEachIndex(const Operand& tensor, Visit visit) {
  Index index{};
  for (int axis = 0; axis >= 0;) {
    visit(index);
    for (axis = 4; axis >= 0 && ++index.at[axis] == tensor.dims.at[axis];
         --axis) {
      index.at[axis] = 0;
    }
  }
}

}  // namespace tunerd
