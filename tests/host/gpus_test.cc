#include "host/gpus.h"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <limits>

#include "base/shared_library.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

using ::absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

class Gpus : public testing::Test {
 protected:
  void SetUp() override {
    // Once loaded, the mock answers to the real library's name.
    ASSERT_OK_AND_ASSIGN(
        const SharedLibrary mock,
        SharedLibrary::Open(MockNvmlFolder() + "/libnvidia-ml.so.1"));
    ASSERT_OK(mock.Bind("MockNvmlSessions", sessions_));
    machine_.Set("MOCK_NVML_GPUS", "GPU-aa1,GPU-aa2,GPU-bb");
  }

  // An NVML that is left initialized would block a GPU reset.
  void TearDown() override { EXPECT_EQ(sessions_(), 0); }

  static std::string Uuid(const absl::StatusOr<Gpu>& gpu) {
    return gpu.ok() ? gpu->uuid : gpu.status().ToString();
  }

  TestMachine machine_;
  int (*sessions_)() = nullptr;
};

TEST_F(Gpus, TheDriverTellsItsVersions) {
  machine_.Set("MOCK_NVML_CUDA", "12080");
  ASSERT_OK_AND_ASSIGN(const Driver driver, FindDriver());
  EXPECT_THAT(driver, FieldsAre("580.1.2", 12080));
}

TEST_F(Gpus, ADriverThatDoesNotWorkComesWithItsFix) {
  machine_.Set("MOCK_NVML_INIT", "9");
  EXPECT_THAT(FindDriver(), Fails(StatusCode::kFailedPrecondition, "modprobe"));
  machine_.Set("MOCK_NVML_INIT", "18");
  EXPECT_THAT(ListGpus(), Fails(StatusCode::kFailedPrecondition, "so reboot"));
}

TEST_F(Gpus, AGpuInMigModeIsListedAsItsSlices) {
  machine_.Set("MOCK_NVML_GPUS", "GPU-a,GPU-b+MIG-x+MIG-y");
  ASSERT_OK_AND_ASSIGN(const std::vector<Gpu> gpus, ListGpus());
  EXPECT_THAT(gpus, ElementsAre(FieldsAre(0, "GPU-a", "Mock H100"),
                                FieldsAre(1, "MIG-x", "Mock H100"),
                                FieldsAre(1, "MIG-y", "Mock H100")));
  EXPECT_EQ(Uuid(FindGpu("MIG-y")), "MIG-y");
  EXPECT_THAT(FindGpu("1"), Fails(StatusCode::kInvalidArgument, "MIG-y"));
}

TEST_F(Gpus, ForbiddenAndLostGpusLeaveTheOthersUsable) {
  machine_.Set("MOCK_NVML_GPUS", "4,15,GPU-c");
  EXPECT_EQ(Uuid(FindGpu("2")), "GPU-c");
  machine_.Set("MOCK_NVML_GPUS", "4,15");
  EXPECT_THAT(FindGpu("1"),
              Fails(StatusCode::kFailedPrecondition, "GPU is lost"));
  machine_.Set("MOCK_NVML_GPUS", "4");
  EXPECT_THAT(FindGpu("0"), Fails(StatusCode::kNotFound, "shows no GPU"));
}

TEST_F(Gpus, AreFoundByOrdinalUuidOrUniquePrefix) {
  EXPECT_EQ(Uuid(FindGpu("1")), "GPU-aa2");
  EXPECT_EQ(Uuid(FindGpu("GPU-aa1")), "GPU-aa1");
  EXPECT_EQ(Uuid(FindGpu("GPU-b")), "GPU-bb");
  EXPECT_THAT(FindGpu("GPU-aa"),
              Fails(StatusCode::kInvalidArgument, "ambiguous"));
}

TEST_F(Gpus, AnUnknownDeviceGetsTheListOfThoseThatExist) {
  for (const char* device : {"3", "-1", "", "GPU-c", "99999999999999999999"}) {
    EXPECT_THAT(FindGpu(device), Fails(StatusCode::kNotFound, "2 = GPU-bb"));
  }
}

TEST_F(Gpus, VisibleOrdinalsCountWithinCudaVisibleDevices) {
  EXPECT_EQ(Uuid(FindVisibleGpu("0")), "GPU-aa1");
  machine_.Set("CUDA_VISIBLE_DEVICES", "2, GPU-aa1");
  EXPECT_EQ(Uuid(FindVisibleGpu("0")), "GPU-bb");
  EXPECT_EQ(Uuid(FindVisibleGpu("1")), "GPU-aa1");
  EXPECT_EQ(Uuid(FindVisibleGpu("GPU-aa2")), "GPU-aa2");
  EXPECT_THAT(FindVisibleGpu("2"),
              Fails(StatusCode::kNotFound, "CUDA_VISIBLE_DEVICES"));
  EXPECT_EQ(Uuid(FindGpu("0")), "GPU-aa1");
}

TEST_F(Gpus, AnEmptyOrInvalidVisibleEntryHidesWhatFollows) {
  for (const char* visible : {"", "-1", "7,0"}) {
    machine_.Set("CUDA_VISIBLE_DEVICES", visible);
    EXPECT_THAT(FindVisibleGpu("0"),
                Fails(StatusCode::kNotFound, "CUDA_VISIBLE_DEVICES"));
  }
}

TEST_F(Gpus, VisibleOrdinalsAreCudasWhereItCountsOtherwiseThanNvml) {
  ASSERT_OK(
      SharedLibrary::Open(BuildPath("tests/host/mock/cuda/libcuda.so.1")));
  const std::string slow = "GPU-11111111-1111-1111-1111-111111111111";
  const std::string fast = "GPU-22222222-2222-2222-2222-222222222222";
  machine_.Set("MOCK_NVML_GPUS", slow + "," + fast);
  machine_.Set("MOCK_NVML_MIXED", "1");
  machine_.Set("MOCK_CUDA_GPUS", "21");
  EXPECT_EQ(Uuid(FindVisibleGpu("0")), fast);
  EXPECT_EQ(Uuid(FindVisibleGpu("1")), slow);
  EXPECT_EQ(Uuid(FindGpu("0")), slow);

  machine_.Set("CUDA_VISIBLE_DEVICES", "0");
  machine_.Set("MOCK_CUDA_GPUS", "2");
  EXPECT_EQ(Uuid(FindVisibleGpu("0")), fast);
  EXPECT_THAT(FindVisibleGpu("1"), Fails(StatusCode::kNotFound, "CUDA shows"));

  // The first GPU is another job's.
  machine_.Set("MOCK_NVML_GPUS", "4," + fast);
  EXPECT_EQ(Uuid(FindVisibleGpu("0")), fast);
}

TEST_F(Gpus, InAPidNamespaceAProcessOutsideItShowsByItsMemory) {
  enum Verdict { kFree, kInUse, kImpossible };
  const auto exit_status_of = [](const auto& body) {
    const pid_t child = fork();
    if (child == 0) _exit(body());
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  };
  const auto look_from_namespace = [&]() -> int {
    if (unshare(CLONE_NEWPID) != 0 &&
        unshare(CLONE_NEWUSER | CLONE_NEWPID) != 0) {
      return kImpossible;
    }
    return exit_status_of([] {
      return OthersOnGpu(ReadActivity("GPU-bb").value(), /*worker_runs=*/false)
                 ? kInUse
                 : kFree;
    });
  };
  machine_.Set("MOCK_NVML_USED_MIB", "4");
  const int idle = exit_status_of(look_from_namespace);
  if (idle == kImpossible) GTEST_SKIP() << "needs root or user namespaces";
  EXPECT_EQ(idle, kFree);
  machine_.Set("MOCK_NVML_USED_MIB", "500");
  EXPECT_EQ(exit_status_of(look_from_namespace), kInUse);
}

TEST_F(Gpus, ActivityHasProcessesFreeMemoryAndExclusiveness) {
  machine_.Set("MOCK_NVML_PROCESSES", "2");
  machine_.Set("MOCK_NVML_COMPUTE_MODE", "3");
  ASSERT_OK_AND_ASSIGN(const GpuActivity activity, ReadActivity("GPU-bb"));
  EXPECT_THAT(activity, FieldsAre(testing::Optional(ElementsAre(100, 101)),
                                  uint64_t{50} << 30, true, testing::_));
  EXPECT_THAT(ReadActivity("GPU-c"), Fails(StatusCode::kNotFound, "GPU-c"));
}

TEST_F(Gpus, ActivityListsAnyNumberOfProcesses) {
  machine_.Set("MOCK_NVML_PROCESSES", "500");
  ASSERT_OK_AND_ASSIGN(const GpuActivity activity, ReadActivity("GPU-bb"));
  ASSERT_EQ(activity.pids.value().size(), 500);
  EXPECT_EQ(activity.pids->back(), 599);
}

TEST_F(Gpus, WorkInAContainerThatWithholdsAllButTheUuid) {
  machine_.Set("MOCK_NVML_CONTAINER", "1");
  machine_.Set("MOCK_NVML_PROCESSES", "2");
  machine_.Set("MOCK_NVML_COMPUTE_MODE", "3");
  ASSERT_OK_AND_ASSIGN(const Driver driver, FindDriver());
  EXPECT_EQ(driver.cuda_version, 0);
  EXPECT_EQ(Uuid(FindGpu("2")), "GPU-bb");
  ASSERT_OK_AND_ASSIGN(const GpuActivity activity, ReadActivity("GPU-bb"));
  EXPECT_THAT(activity,
              FieldsAre(std::nullopt, std::numeric_limits<uint64_t>::max(),
                        false, std::nullopt));
}

}  // namespace
}  // namespace tunerd
