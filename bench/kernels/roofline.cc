#include "bench/kernels/roofline.h"

#include <algorithm>

#include "base/status.h"
#include "conv/problem.h"
#include "tuner/worker/handles.h"

namespace tunerd {
namespace {

// Dense f16 tensor-core operations of one multiprocessor in one cycle.
int F16FlopsPerCycle(int major, int minor) {
  if (major == 10) return 8192;
  if (major == 9) return 4096;
  return major == 8 && minor == 0 ? 2048 : 1024;
}

absl::StatusOr<int> DeviceAttribute(cudaDeviceAttr name) {
  int value = 0;
  RETURN_IF_ERROR(
      CheckCuda(cudaDeviceGetAttribute(&value, name, 0), "asking the GPU"));
  return value;
}

}  // namespace

absl::StatusOr<Roofline> Roofline::Create() {
  ASSIGN_OR_RETURN(const int major,
                   DeviceAttribute(cudaDevAttrComputeCapabilityMajor));
  ASSIGN_OR_RETURN(const int minor,
                   DeviceAttribute(cudaDevAttrComputeCapabilityMinor));
  ASSIGN_OR_RETURN(const int sms,
                   DeviceAttribute(cudaDevAttrMultiProcessorCount));
  ASSIGN_OR_RETURN(const int khz, DeviceAttribute(cudaDevAttrClockRate));
  ASSIGN_OR_RETURN(const int memory_khz,
                   DeviceAttribute(cudaDevAttrMemoryClockRate));
  ASSIGN_OR_RETURN(const int bus_bits,
                   DeviceAttribute(cudaDevAttrGlobalMemoryBusWidth));
  Roofline roofline;
  roofline.bytes_per_us_ = 2.0 * memory_khz / 1000 * bus_bits / 8;
  roofline.f16_flops_per_us_ =
      khz / 1000.0 * sms * F16FlopsPerCycle(major, minor);
  return roofline;
}

double Roofline::FloorUs(const v1::Problem& problem) const {
  const double slower = problem.dtype() == v1::DATA_TYPE_F64   ? 16
                        : problem.dtype() == v1::DATA_TYPE_F32 ? 2
                                                               : 1;
  return std::max(static_cast<double>(TensorBytes(problem)) / bytes_per_us_,
                  Flops(problem) * slower / f16_flops_per_us_);
}

}  // namespace tunerd
