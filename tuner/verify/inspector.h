#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tuner/verify/reference.h"

namespace tunerd {

// The bytes on each side of an output or a workspace that must stay poisoned.
inline constexpr size_t kGuardBytes = size_t{64} << 10;
// The most outputs that are compared with the reference.
inline constexpr size_t kMaxSamples = 512;

// What a kernel has left in memory.
struct Observation {
  Tally output;  // Over its whole span.
  // Changed bytes before and after the output, then the workspace.
  std::array<uint32_t, 4> trampled{};
  std::vector<uint64_t> samples;  // The bits of the outputs asked for.
};

// The work on tensors that verification needs, wherever they live. Its calls
// take effect in order with the kernels under test.
class Inspector {
 public:
  virtual ~Inspector() = default;

  // Sets the first `count` elements to RandomElement(seed, i) * scale.
  virtual void FillRandom(Format format, void* data, int64_t count,
                          double scale, uint64_t seed) = 0;
  virtual void Poison(void* data, size_t bytes) = 0;

  // The true value of each of up to kMaxSamples outputs.
  virtual absl::StatusOr<std::vector<Sum>> Reference(
      const Geometry& geometry, absl::Span<const Index> outputs) = 0;

  // `guards` are kGuardBytes long; `offsets` count elements from `output`.
  virtual absl::StatusOr<Observation> Observe(
      Format format, const void* output, int64_t span,
      const std::array<const void*, 4>& guards,
      absl::Span<const int64_t> offsets) = 0;

  virtual void Copy(void* to, const void* from, size_t bytes) = 0;
  // For how many of the first `span` elements Differs() holds.
  virtual absl::StatusOr<uint64_t> CountDifferent(Format format, const void* a,
                                                  const void* b, int64_t span,
                                                  double most) = 0;
};

}  // namespace tunerd
