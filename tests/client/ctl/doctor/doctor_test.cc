// Runs `tunerctl doctor` on a machine that is sound but for one fault.

#include <filesystem>
#include <fstream>

#include "base/release.h"
#include "cache/cache.h"
#include "grpcpp/grpcpp.h"
#include "host/paths.h"
#include "host/subprocess.h"
#include "tests/host/machine.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class StatusDaemon : public v1::Tuner::Service {
 public:
  StatusDaemon(const std::string& socket, const std::string& status)
      : status_(Parse<v1::GetStatusResponse>(status)),
        server_(grpc::ServerBuilder()
                    .AddListeningPort("unix:" + socket,
                                      grpc::InsecureServerCredentials())
                    .RegisterService(this)
                    .BuildAndStart()) {}

  grpc::Status GetStatus(grpc::ServerContext* /*context*/,
                         const v1::GetStatusRequest* /*request*/,
                         v1::GetStatusResponse* response) override {
    *response = status_;
    return grpc::Status::OK;
  }

 private:
  const v1::GetStatusResponse status_;
  const std::unique_ptr<grpc::Server> server_;
};

// Matches a table with this row, whose detail matches the expression.
auto HasRow(const std::string& check, const std::string& status,
            const std::string& detail = "") {
  return ContainsRegex(
      absl::StrCat("(^|\n)", check, " +", status, " [^\n]*", detail));
}

class Doctor : public testing::Test {
 protected:
  Doctor() {
    // A copy, since it looks for the other programs beside itself.
    fs::copy_file(BuildPath("bin/tunerctl"), machine_ / "bin/tunerctl");
    machine_.WriteScript("bin/tunerd", "");
    machine_.WriteScript("bin/ldconfig", "");
    machine_.WriteScript("bin/python3", "");
    InstallWorker(
        R"("device": {"name": "Mock H100"}, "cudnn": {"version": 91900})");
    machine_.Set("MOCK_NVML_GPUS", "GPU-a,GPU-b");
    machine_.Set("LD_LIBRARY_PATH", MockNvmlFolder() + ":" + cudnn_);
    machine_.MakeFolder("run/tunerd");
  }

  void InstallWorker(const std::string& fields, int exit_status = 0,
                     const std::string& release = Release()) {
    machine_.WriteScript(
        "bin/tunerd-worker",
        absl::StrCat("echo $CUDA_VISIBLE_DEVICES $@ >", machine_ / "asked",
                     "\necho '{\"release\": \"", release, "\", ", fields,
                     "}'\nexit ", exit_status));
  }

  std::string SystemDaemonWith(int cudnn) const {
    return absl::StrCat("uuid: 'GPU-a' db_path: '", SystemDb(),
                        "' cudnns { version { cuda_major: 13 version: ", cudnn,
                        " } }");
  }

  // Checks the exit status, and returns the output.
  std::string Run(int exit_status, std::vector<std::string> argv = {}) {
    argv.insert(argv.begin(), {machine_ / "bin/tunerctl", "doctor"});
    const absl::StatusOr<ProcessOutput> output =
        RunAndCapture({argv}, absl::Minutes(2));
    if (!output.ok()) return output.status().ToString();
    EXPECT_EQ(output->exit.code, exit_status) << output->out << output->err;
    return output->out;
  }

  TestMachine machine_;
  const std::string cudnn_ = machine_.InstallCudnn("cudnn");
};

TEST_F(Doctor, FindsNoFaultOnASoundMachineWhereNoDaemonHasRun) {
  EXPECT_THAT(
      Run(0, {"--device", "1"}),
      AllOf(HasRow("driver", "ok", "580.1.2"), HasRow("gpu", "ok", "GPU-b"),
            HasRow("cudnn", "ok", "9.19.0 for CUDA 13"),
            HasRow("runtime", "ok"), HasRow("worker", "ok", "Mock H100"),
            HasRow("daemon", "ok", "none runs"),
            HasRow("cache", "ok", "none yet")));
  EXPECT_EQ(FileBytes(machine_ / "asked"),
            "GPU-b --identify --cudnn-dir " + cudnn_ + "\n");
  EXPECT_FALSE(fs::exists(machine_ / "home/.cache"));
}

TEST_F(Doctor, NamesAMissingDriverAndSkipsWhatNeedsIt) {
  machine_.Write("cudnn/libnvidia-ml.so.1", "");  // Hides any real one.
  machine_.Set("LD_LIBRARY_PATH", cudnn_);
  EXPECT_THAT(Run(1),
              AllOf(HasRow("driver", "failed", "no NVIDIA driver.*; install"),
                    HasRow("gpu", "skipped"), HasRow("cudnn", "ok"),
                    HasRow("worker", "skipped")));
}

TEST_F(Doctor, NamesAMissingOrHiddenGpu) {
  machine_.Set("CUDA_VISIBLE_DEVICES", "");
  EXPECT_THAT(Run(1), HasRow("gpu", "failed", "CUDA_VISIBLE_DEVICES"));
  machine_.Set("MOCK_NVML_GPUS", "");
  EXPECT_THAT(Run(1, {"--device", "0"}),
              AllOf(HasRow("gpu", "failed", "no GPU; ask"),
                    HasRow("daemon", "skipped")));
}

TEST_F(Doctor, NamesADriverThatIsTooOldForCudnn) {
  machine_.Set("MOCK_NVML_CUDA", "12080");
  EXPECT_THAT(Run(1), HasRow("runtime", "failed",
                             "CUDA 12.8.*CUDA 13; upgrade the driver"));
  EXPECT_THAT(Run(0, {"--cudnn", machine_.InstallCudnn("older", 91400, 12090)}),
              HasRow("runtime", "ok"));
}

TEST_F(Doctor, NamesAMissingCudnn) {
  machine_.Set("LD_LIBRARY_PATH", MockNvmlFolder());
  EXPECT_THAT(Run(1),
              HasRow("cudnn", "failed", "no libcudnn.so.9.*; install cuDNN 9"));
}

TEST_F(Doctor, PassesOnWhyTheWorkerCannotWork) {
  InstallWorker(R"("error": {"code": 9, "message": "too old; upgrade"})", 1);
  EXPECT_THAT(Run(1), HasRow("worker", "failed", "too old; upgrade"));
  InstallWorker(R"("of_the_future": 1)", 0, "99.0");
  EXPECT_THAT(Run(1), HasRow("worker", "failed", "release 99.0"));
  machine_.WriteScript("bin/tunerd-worker", "echo no libcudart >&2; exit 127");
  EXPECT_THAT(Run(1),
              HasRow("worker", "failed", "exit status 127: no libcudart"));
}

TEST_F(Doctor, AWorkerThatIsNotBuiltIsAFaultUnlessADaemonServes) {
  fs::remove(machine_ / "bin/tunerd-worker");
  machine_.Set("PATH", machine_ / "bin");
  EXPECT_THAT(Run(1), HasRow("worker", "failed", "CUDA Toolkit"));
  const StatusDaemon daemon(SystemSocket("GPU-a"), SystemDaemonWith(91900));
  EXPECT_THAT(Run(0), AllOf(HasRow("worker", "warning"),
                            HasRow("match", "ok", "9.19.0")));
}

TEST_F(Doctor, NamesADaemonThatLacksTheClientsCudnn) {
  const StatusDaemon daemon(SystemSocket("GPU-a"), SystemDaemonWith(91400));
  EXPECT_THAT(Run(1), HasRow("match", "failed",
                             "9.19.0.*9.14.0.*--cudnn-dir " + cudnn_));
  EXPECT_THAT(Run(0, {"--user"}), Not(HasSubstr("match")));
}

TEST_F(Doctor, DoesNotBlameADaemonForACudnnThatCannotBeLoaded) {
  const StatusDaemon daemon(SystemSocket("GPU-a"), SystemDaemonWith(91900));
  const std::string folder = machine_.MakeFolder("broken");
  machine_.Write("broken/libcudnn.so.9", "");
  EXPECT_THAT(Run(1, {"--cudnn", folder}),
              AllOf(HasRow("cudnn", "failed"), HasRow("match", "skipped")));
}

TEST_F(Doctor, WarnsOfADrainAndOfWhatTheDaemonWarnsOf) {
  const StatusDaemon daemon(
      SystemSocket("GPU-a"),
      SystemDaemonWith(91900) + "warnings: 'disk\\nfull'");
  std::ofstream(DrainMarker(SystemSocket("GPU-b"))).flush();
  EXPECT_THAT(Run(0),
              AllOf(HasRow("daemon", "warning", R"(disk\\nfull)"),
                    HasRow("daemon", "warning", "GPU-b.sock is drained")));
}

TEST_F(Doctor, NamesASocketThatCannotBeReached) {
  EXPECT_THAT(
      Run(1, {"--socket", machine_ / "absent"}),
      HasRow("daemon", "failed", "absent: no such socket; start tunerd"));
  fs::permissions(machine_.MakeFolder("xdg/tunerd"), fs::perms::all);
  EXPECT_THAT(Run(1), HasRow("daemon", "failed", "xdg/tunerd.*; remove it"));
}

TEST_F(Doctor, ARecordingNeedsNothingOfNvidias) {
  machine_.Set("MOCK_NVML_INIT", "9");
  const std::string file = machine_.Write("a.replay", "");
  EXPECT_THAT(Run(0, {"--device", "replay:" + file}),
              HasRow("recording", "ok"));
  const StatusDaemon daemon(
      machine_ / "s",
      absl::StrCat("replay_file: '", file, "' db_path: '", SystemDb(), "'"));
  EXPECT_THAT(Run(0, {"--socket", machine_ / "s"}), HasRow("recording", "ok"));
  fs::remove(file);
  EXPECT_THAT(Run(1, {"--socket", machine_ / "s"}),
              HasRow("recording", "failed"));
}

TEST_F(Doctor, NamesACacheThatCannotBeCreated) {
  EXPECT_THAT(Run(1, {"--db", machine_.Write("file", "") + "/cache.db"}),
              HasRow("cache", "failed", "cannot be created; make"));
}

TEST_F(Doctor, ReadsTheWholeCacheAndLeavesADamagedOneAsItIs) {
  const std::string db =
      machine_.MakeFolder("home/.cache/tunerd") + "/cache.db";
  {
    ASSERT_OK_AND_ASSIGN(const auto cache, Cache::Open(db, {}));
    ASSERT_OK(cache->PutFact("filler", std::string(100'000, 'x')));
  }
  EXPECT_THAT(Run(0), HasRow("cache", "ok", "sound, with 0 entries"));

  std::string bytes = FileBytes(db);
  ASSERT_GT(bytes.size(), 100'000);
  bytes.replace(bytes.size() - 50'000, 20'000, 20'000, '\xff');
  machine_.Write("home/.cache/tunerd/cache.db", bytes);
  EXPECT_THAT(Run(1), HasRow("cache", "failed", "cache.db.*; to start afresh"));
  EXPECT_TRUE(FileBytes(db) == bytes);
}

TEST_F(Doctor, WritesItsRowsForScriptsToo) {
  EXPECT_THAT(
      Run(0, {"--format", "json"}),
      StartsWith(R"({"check":"driver","status":"ok","detail":"NVIDIA 580.1.2"})"
                 "\n"));
  EXPECT_THAT(Run(0, {"--format", "csv"}),
              StartsWith("check,status,detail\ndriver,ok,NVIDIA 580.1.2\n"));
}

TEST_F(Doctor, RefusesACudnnThatIsNeitherVersionNorFolder) {
  EXPECT_EQ(Run(2, {"--cudnn", machine_ / "absent"}), "");
}

}  // namespace
}  // namespace tunerd
