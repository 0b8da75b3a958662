#include "tests/rewrite/cpu_executor.h"

#include <cmath>
#include <random>
#include <variant>

#include "conv/problem.h"
#include "tuner/verify/verifier.h"

namespace tunerd::rewrite {
namespace {

double ValueOf(Format format, uint64_t bits) {
  return IsFinite(format, bits) ? Decode(format, bits) : NAN;
}

// Keeps poison that has leaked into a sum visible.
uint64_t BitsFor(Format format, double value) {
  return std::isnan(value) ? LowBits(BitsOf(format)) : Encode(format, value);
}

template <Format kFormat>
class HostHalf {
 public:
  HostHalf() = default;
  explicit HostHalf(float value) : bits_(BitsFor(kFormat, value)) {}
  explicit operator float() const { return ValueOf(kFormat, bits_); }

 private:
  uint16_t bits_ = 0;
};
using F16 = HostHalf<Format::kF16>;
using Bf16 = HostHalf<Format::kBf16>;

template <typename Kernel, int kPhase = 0>
void RunPhases(const CopyLaunch& launch, Thread thread) {
  const auto& params = std::get<typename Kernel::Params>(launch.params);
  for (thread.index = 0; thread.index < launch.threads; ++thread.index) {
    Kernel::template Run<kPhase>(params, thread);
  }
  if constexpr (kPhase + 1 < Kernel::kPhases) {
    RunPhases<Kernel, kPhase + 1>(launch, thread);
  }
}

}  // namespace

HostTensor::HostTensor(const v1::Problem& problem, Role role)
    : dtype_(problem.dtype()),
      span_(Span(TensorOf(problem, role))),
      offset_(TensorOf(problem, role).alignment() % kMaxAlignment),
      bytes_(offset_ + span_ * ElementBytes(dtype_),
             static_cast<char>(kPoison)) {}

void HostTensor::FillRandom(uint64_t seed) {
  const Format format = FormatOf(dtype_);
  std::minstd_rand random(seed);
  for (int64_t i = 0; i < span_; ++i) {
    StoreBits(format, data(), i,
              Encode(format, static_cast<int>(random() % 3) - 1));
  }
}

std::vector<double> HostTensor::Values() {
  const Format format = FormatOf(dtype_);
  std::vector<double> values(span_);
  for (int64_t i = 0; i < span_; ++i) {
    values[i] = ValueOf(format, LoadBits(format, data(), i));
  }
  return values;
}

void RunBlock(const CopyLaunch& launch, uint32_t block, void* outer,
              void* inner) {
  std::vector<char> shared(launch.shared_bytes, static_cast<char>(kPoison));
  const Thread thread = {block, 0, shared.data(), outer, inner};
  switch (launch.kernel) {
#define TUNERD_RUN(name, ...)               \
  case CopyKernel::k##name:                 \
    RunPhases<__VA_ARGS__>(launch, thread); \
    break;
    TUNERD_COPY_KERNELS(TUNERD_RUN)
#undef TUNERD_RUN
  }
}

void RunCopy(const CopyLaunch& launch, void* outer, void* inner) {
  for (uint32_t block = 0; block < launch.blocks; ++block) {
    RunBlock(launch, block, outer, inner);
  }
}

void RunReference(const v1::Problem& problem, const Addresses& tensors) {
  const Geometry geometry =
      GeometryOf(problem, {tensors[kX], tensors[kW], tensors[kY]});
  const Operand& output = OutputOf(geometry);
  const int64_t count = Elements(Output(problem));
  for (int64_t i = 0; i < count; ++i) {
    Index index{};
    int64_t rest = i;
    for (int axis = 0; axis < 5; ++axis) {
      index.at[axis] = rest % output.dims.at[axis];
      rest /= output.dims.at[axis];
    }
    StoreBits(
        geometry.format, output.data, Offset(output, index),
        BitsFor(geometry.format, PartialSum(geometry, index, 0, 1).value));
  }
}

void RunSchedule(const Schedule& schedule, const Addresses& tensors) {
  std::vector<char> workspace(schedule.temporary_bytes,
                              static_cast<char>(kPoison));
  const auto run = [&](const Schedule::Copy& copy) {
    RunCopy(copy.launch, tensors[copy.role], workspace.data() + copy.offset);
  };
  for (const Schedule::Copy& copy : schedule.packs) run(copy);
  RunReference(schedule.inner,
               schedule.InnerAddresses(tensors, workspace.data()));
  if (schedule.unpack) run(*schedule.unpack);
}

}  // namespace tunerd::rewrite
