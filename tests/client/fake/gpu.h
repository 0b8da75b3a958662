// A GPU for tests of the client, made of a fake libcuda.so.1 and a fake
// libcudnn.so.9. The latter hands the backend API to the real cuDNN, which
// plans for an H200 without one. Its legacy API has the scripted worker's
// algorithms:
//   0  no workspace
//   1  1 MiB, or half of that under CUDNN_FMA_MATH; the heuristic's first
//   2  5 GiB
// and none for f16 arithmetic. Nothing is ever computed.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace tunerd {

inline constexpr char kFakeUuid[] = "GPU-11111111-1111-1111-1111-111111111111";
inline constexpr int kFakeCudnnVersion = 91900;

struct FakeGpuState {
  // For tests to set.
  std::atomic<bool> capturing = false;
  std::atomic<size_t> free_bytes = size_t{64} << 30;
  std::atomic<bool> refuses_kernels = false;  // To load the copy kernels.
  std::atomic<bool> refuses_launches = false;

  // What was asked of it.
  std::atomic<int> synchronizations = 0;
  std::atomic<int> heuristics = 0;  // Queries of either API.
  std::atomic<int> plans_built = 0;
  std::atomic<int> plans_loaded = 0;
  std::map<int64_t, void*> executed_on;  // The last variant pack, by id.
};

FakeGpuState& FakeState();

// A copy kernel or a cuDNN plan that was put on a stream.
struct FakeWork {
  struct Access {
    void* address;
    int64_t bytes;  // Known only for a plan's workspace, and otherwise 1.
  };

  bool is_copy;
  void* stream;  // Each handle has its own, at the handle's address.
  // A copy's outer and inner tensor. A plan's tensors, then its workspace.
  std::vector<Access> accesses;
};

// What the calling thread has enqueued, until a test clears it.
std::vector<FakeWork>& EnqueuedWork();

}  // namespace tunerd
