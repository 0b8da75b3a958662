// The copy kernels on a real GPU, against the same code run on the CPU, which
// schedule_test.cc holds to the reference.

#include <vector>

#include "dnn/driver.h"
#include "rewrite/gpu/copier.h"
#include "tests/rewrite/cpu_executor.h"
#include "tests/rewrite/random_rewrites.h"
#include "tests/support/support.h"
#include "tuner/worker/handles.h"

namespace tunerd::rewrite {
namespace {

// Bytes on the host and on the GPU, each between guards.
class MirroredBytes {
 public:
  // The copies are aligned as `data` is, up to 16 bytes.
  MirroredBytes(const void* data, size_t size)
      : offset_(kGuard + reinterpret_cast<uintptr_t>(data) % 16),
        host_(offset_ + size + kGuard, 'G'),
        device_(NewDeviceMemory(host_.size()).value()) {
    std::copy_n(static_cast<const char*>(data), size, host());
    EXPECT_EQ(cudaMemcpy(device_.get(), host_.data(), host_.size(),
                         cudaMemcpyDefault),
              cudaSuccess);
  }

  char* host() { return host_.data() + offset_; }
  char* device() { return device_.get() + offset_; }

  bool Agree() const {
    std::vector<char> seen(host_.size());
    return cudaMemcpy(seen.data(), device_.get(), seen.size(),
                      cudaMemcpyDefault) == cudaSuccess &&
           seen == host_;
  }

 private:
  static constexpr size_t kGuard = 4096;
  size_t offset_;
  std::vector<char> host_;
  DeviceMemory<> device_;
};

void CheckCopy(const DrawnRewrite& drawn, const Schedule::Copy& copy) {
  const auto& [problem, recipe, schedule] = drawn;
  HostTensor outer(problem, copy.role);
  const Role swapped = copy.role == kX ? kY : kX;
  HostTensor inner(schedule.inner,
                   schedule.swap && copy.role != kW ? swapped : copy.role);
  (copy.role == OutputRole(problem.pass()) ? inner : outer).FillRandom(1);
  MirroredBytes outers(outer.data(), outer.size());
  MirroredBytes inners(inner.data(), inner.size());

  RunCopy(copy.launch, outers.host(), inners.host());
  ASSERT_OK_AND_ASSIGN(const Copier copier, Copier::Load(copy.launch));
  ASSERT_OK(copier.Enqueue(nullptr, outers.device(), inners.device()));
  ASSERT_TRUE(outers.Agree() && inners.Agree())
      << SymbolOf(copy.launch.kernel) << "\n"
      << problem.ShortDebugString() << "\n"
      << recipe.ShortDebugString();
}

TEST(CopiesOnGpu, WriteWhatTheyWriteOnTheCpuAndNothingElse) {
  const absl::StatusOr<CudaDevice> device = IdentifyDevice(0);
  if (!device.ok())
    GTEST_SKIP() << "needs a GPU: " << device.status().message();
  RandomRewrites random(1);
  for (int i = 0; i < 1500 && !HasFailure(); ++i) {
    const DrawnRewrite drawn = random.Next();
    for (const Schedule::Copy& copy : drawn.schedule.packs)
      CheckCopy(drawn, copy);
    if (drawn.schedule.unpack) CheckCopy(drawn, *drawn.schedule.unpack);
  }
}

}  // namespace
}  // namespace tunerd::rewrite
