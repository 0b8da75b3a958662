// Runs rewrites without a GPU: the real copy kernels, thread by thread, around
// the reference convolution.
#pragma once

#include <cstdint>
#include <vector>

#include "rewrite/schedule.h"

namespace tunerd::rewrite {

// A tensor's memory, with the alignment that its problem states and no more.
class HostTensor {
 public:
  // Every byte is poisoned.
  HostTensor(const v1::Problem& problem, Role role);

  void* data() { return bytes_.data() + offset_; }
  size_t size() const { return bytes_.size() - offset_; }
  // Whole numbers from -1 to 1, whose sums every type holds exactly if they are
  // not too long.
  void FillRandom(uint64_t seed);
  // Of every element of the span. Poison reads as NaN.
  std::vector<double> Values();

 private:
  v1::DataType dtype_;
  int64_t span_;
  size_t offset_;
  std::vector<char> bytes_;
};

// Runs one block of a copy, or all of them.
void RunBlock(const CopyLaunch& launch, uint32_t block, void* outer,
              void* inner);
void RunCopy(const CopyLaunch& launch, void* outer, void* inner);

// Writes every output of the pass, by the definition of a convolution.
void RunReference(const v1::Problem& problem, const Addresses& tensors);

// The same through a rewrite, in a workspace that starts poisoned.
void RunSchedule(const Schedule& schedule, const Addresses& tensors);

}  // namespace tunerd::rewrite
