#include <algorithm>

#include "tuner/worker/kernels.h"

namespace tunerd {
namespace {

constexpr int kThreads = 256;
constexpr int64_t kMaxBlocks = 2048;

// A longer pause means that another process had the GPU. One poll is shorter
// than this, and a time slice is longer.
constexpr uint64_t kPreemptedNs = 300'000;

unsigned BlocksFor(int64_t items, int64_t most = kMaxBlocks) {
  return std::clamp<int64_t>(items / (kThreads * 8), 1, most);
}

__device__ int64_t FirstItem() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

__device__ int64_t ItemStep() { return int64_t{gridDim.x} * blockDim.x; }

// Every thread of the block calls it.
template <typename T>
__device__ void AddUp(T value, T* total) {
  for (int lanes = warpSize / 2; lanes > 0; lanes /= 2) {
    value += __shfl_down_sync(~0U, value, lanes);
  }
  if (threadIdx.x % warpSize == 0 && value != 0) atomicAdd(total, value);
}

__global__ void Fill(Format format, void* data, int64_t count, double scale,
                     uint64_t seed) {
  for (int64_t i = FirstItem(); i < count; i += ItemStep()) {
    StoreBits(format, data, i, Encode(format, RandomElement(seed, i) * scale));
  }
}

__global__ void Reference(const __grid_constant__ Geometry geometry,
                          const Index* outputs, Sum* sums) {
  const Sum sum =
      PartialSum(geometry, outputs[blockIdx.y], FirstItem(), ItemStep());
  AddUp(sum.value, &sums[blockIdx.y].value);
  AddUp(sum.squares, &sums[blockIdx.y].squares);
}

template <Format kFormat>
__global__ void Observe(const __grid_constant__ ObserveJob job) {
  Tally tally;
#pragma unroll 4
  for (int64_t i = FirstItem(); i < job.span; i += ItemStep()) {
    Count(kFormat, job.output, i, tally);
  }
  AddUp(tally.poisoned, &job.tally->poisoned);
  AddUp(tally.not_finite, &job.tally->not_finite);
  AddUp(tally.digest, &job.tally->digest);

  for (int guard = 0; guard < 4; ++guard) {
    const auto* bytes = static_cast<const unsigned char*>(job.guards[guard]);
    for (int64_t i = FirstItem(); i < job.guard_bytes; i += ItemStep()) {
      if (bytes[i] != kPoison) atomicAdd(&job.trampled[guard], 1);
    }
  }
  for (int64_t i = FirstItem(); i < job.sample_count; i += ItemStep()) {
    job.samples[i] = LoadBits(kFormat, job.output, job.offsets[i]);
  }
}

__global__ void CountDifferent(Format format, const void* a, const void* b,
                               int64_t span, double most, Counter* count) {
  Counter own = 0;
  for (int64_t i = FirstItem(); i < span; i += ItemStep()) {
    own += Differs(format, a, b, i, most);
  }
  AddUp(own, count);
}

__device__ uint64_t Nanoseconds() {
  uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void Gate(volatile GateState* state, uint32_t number,
                     uint64_t timeout_ns) {
  const uint64_t start = Nanoseconds();
  uint64_t last = start;
  // The difference is signed so that the numbers may wrap around.
  while (static_cast<int32_t>(state->opened - number) < 0 &&
         last - start < timeout_ns) {
    const uint64_t now = Nanoseconds();
    if (now > last + kPreemptedNs) {
      state->stolen_ns = state->stolen_ns + (now - last);
    }
    last = now;
  }
  if (last != start) state->held_ns = state->held_ns + (last - start);
}

}  // namespace

void LaunchFill(cudaStream_t stream, Format format, void* data, int64_t count,
                double scale, uint64_t seed) {
  Fill<<<BlocksFor(count), kThreads, 0, stream>>>(format, data, count, scale,
                                                  seed);
}

void LaunchReference(cudaStream_t stream, const Geometry& geometry,
                     const Index* outputs, int count, Sum* sums) {
  const dim3 blocks(BlocksFor(TermCount(geometry), 64), count);
  Reference<<<blocks, kThreads, 0, stream>>>(geometry, outputs, sums);
}

void LaunchObserve(cudaStream_t stream, const ObserveJob& job) {
  // In the order of Format.
  void (*const kernels[])(ObserveJob) = {
      Observe<Format::kF16>, Observe<Format::kBf16>, Observe<Format::kF32>,
      Observe<Format::kF64>};
  const unsigned blocks = BlocksFor(job.span + 4 * job.guard_bytes, 1024);
  kernels[static_cast<int>(job.format)]<<<blocks, kThreads, 0, stream>>>(job);
}

void LaunchCountDifferent(cudaStream_t stream, Format format, const void* a,
                          const void* b, int64_t span, double most,
                          Counter* count) {
  CountDifferent<<<BlocksFor(span), kThreads, 0, stream>>>(format, a, b, span,
                                                           most, count);
}

void LaunchGate(cudaStream_t stream, volatile GateState* state, uint32_t number,
                uint64_t timeout_ns) {
  Gate<<<1, 1, 0, stream>>>(state, number, timeout_ns);
}

}  // namespace tunerd
