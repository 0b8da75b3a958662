#include <sys/socket.h>

#include <filesystem>
#include <thread>

#include "base/release.h"
#include "base/unique_fd.h"
#include "tests/tuner/sweep_fixture.h"
#include "tuner/protocol.h"
#include "tuner/replay/player.h"
#include "tuner/replay/recorder.h"

namespace tunerd {
namespace {

class Replay : public SweepFixture {
 protected:
  void SetUp() override {
    key_.mutable_device()->set_name("Model");
    gpu_.noise = 0.01;
    AddEngine(300);
    AddEngine(100).workspace_bytes = uint64_t{5} << 30;
    AddEngine(50).fault = Fault::kCrash;
    AddEngine(60).fault = Fault::kWrongResult;
    ASSERT_OK_AND_ASSIGN(const auto recorder,
                         NewRecorder(gpu_, path_, key_.device(), key_.cudnn()));
    ASSERT_OK_AND_ASSIGN(recorded_, Sweep(*recorder, key_, options_));
  }

  TempDir dir_;
  const std::string path_ = dir_ / "sweeps.replay";
  SweepResult recorded_;
};

TEST_F(Replay, GivesTheRecordedEntryThroughTheSameSearch) {
  Player player(ReadRecording(path_).value());
  ASSERT_OK_AND_ASSIGN(SweepResult replayed, Sweep(player, key_, options_));
  for (v1::Entry* entry : {&recorded_.entry, &replayed.entry}) {
    entry->clear_measured_at();
    entry->clear_sweep_time();
  }
  EXPECT_EQ(replayed.entry.failures_size(), 2);
  EXPECT_THAT(replayed.entry, EqualsProto(recorded_.entry));
}

TEST_F(Replay, InventsNothing) {
  Player player(ReadRecording(path_).value());
  options_.effort = v1::EFFORT_DEEP;
  EXPECT_EQ(Sweep(player, key_, options_)->entry.candidates_run(),
            recorded_.entry.candidates_run());
  *key_.mutable_problem() = SampleProblem(9);
  EXPECT_THAT(Sweep(player, key_, options_),
              Fails(absl::StatusCode::kNotFound, "does not hold"));
}

TEST_F(Replay, AnswersAsADeviceThatNoGpuIs) {
  EXPECT_EQ(ReplayDevice(ReadRecordingHeader(path_).value()).name(),
            "Replay of Model");
}

TEST_F(Replay, DoesNotMixGpusOrWriteIntoAnotherFile) {
  constexpr auto kCode = absl::StatusCode::kFailedPrecondition;
  EXPECT_THAT(NewRecorder(gpu_, path_, {}, key_.cudnn()),
              Fails(kCode, "another GPU"));
  EXPECT_THAT(NewRecorder(gpu_, dir_.Write("notes", "mine\n"), {}, {}),
              Fails(kCode, "notes:1"));
}

TEST_F(Replay, AddsRewritesToAReleasedRecordingAndPlaysThemBack) {
  const std::string path = dir_ / "released.replay";
  std::filesystem::copy(
      SourcePath("tests/tuner/replay/released/resnet50.replay"), path);
  ASSERT_OK_AND_ASSIGN(const Recording released, ReadRecording(path));
  gpu_.inner_kernels = [](const v1::Recipe&) {
    std::vector<FakeKernel> kernels = {{EngineChoice(0, {{2, 1}}), 40},
                                       {EngineChoice(1, {{2, 1}}), 20}};
    kernels[1].fault = Fault::kWrongBorder;
    return kernels;
  };
  ASSERT_OK_AND_ASSIGN(const auto recorder,
                       NewRecorder(gpu_, path, released.header.device(),
                                   released.header.cudnn()));
  ASSERT_OK_AND_ASSIGN(const SweepResult live,
                       Sweep(*recorder, key_, options_));
  ASSERT_EQ(live.entry.rewrites_size(), 1);

  ASSERT_OK_AND_ASSIGN(const Recording grown, ReadRecording(path));
  EXPECT_EQ(grown.header.tunerd_recording(), 2);
  EXPECT_EQ(grown.sweeps.size(), released.sweeps.size() + 1);
  Player player(grown);
  ASSERT_OK_AND_ASSIGN(const SweepResult replayed,
                       Sweep(player, key_, options_));
  ASSERT_EQ(replayed.entry.rewrites_size(), 1);
  EXPECT_THAT(replayed.entry.rewrites(0), EqualsProto(live.entry.rewrites(0)));
  EXPECT_EQ(replayed.entry.rewrite_failures_size(),
            live.entry.rewrite_failures_size());
}

TEST_F(Replay, NamesTheLineThatIsBad) {
  constexpr auto kCode = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(
      ReadRecording(dir_.Write("cut", "{\"tunerd_recording\":1}\n{\"prob")),
      Fails(kCode, "cut:2"));
  EXPECT_THAT(ReadRecording(dir_.Write("new", "{\"tunerd_recording\":3}\n")),
              Fails(kCode, "newer tunerd"));
  const std::string backwards =
      absl::StrCat(R"({"tunerd_recording":1})", "\n",
                   R"({"problem":{"pass":"PASS_FWD","dtype":"DATA_TYPE_F32",)",
                   R"("x":{"dims":[1,1,8]},"w":{"dims":[1,1,3]}},)",
                   R"("kernels":[{"samples":{"gpu_us":[-1]}}]})");
  EXPECT_THAT(ReadRecording(dir_.Write("backwards", backwards)),
              Fails(kCode, "a time that cannot be"));
  EXPECT_THAT(ReadRecording(dir_ / "absent"),
              Fails(absl::StatusCode::kNotFound, "absent"));
}

TEST_F(Replay, RefusesAFileOrALineAboveItsLimit) {
  constexpr auto kCode = absl::StatusCode::kInvalidArgument;
  EXPECT_THAT(
      ReadRecordingHeader("/dev/zero"),
      Fails(kCode,
            "/dev/zero:1: a line of a recording may hold at most 64.0 MiB"));
  const std::string large = dir_.Write("large", "{\"tunerd_recording\":1}\n");
  std::filesystem::resize_file(large, 100 << 20);
  EXPECT_THAT(ReadRecording(large), Fails(kCode, "large:2: a line"));
  std::filesystem::resize_file(large, (1 << 30) + 1);
  EXPECT_THAT(ReadRecordingHeader(large), Fails(kCode, "at most 1.0 GiB"));
}

TEST_F(Replay, ReadsARecordingAsAnEditorSavesIt) {
  const std::string sweep =
      absl::StrCat(R"({"problem":{"pass":"PASS_FWD","dtype":"DATA_TYPE_F32",)",
                   R"("x":{"dims":[1,1,8]},"w":{"dims":[1,1,3]}})");
  // Lines end before, at and after the end of the reader's block.
  std::string text = "\uFEFF{\"tunerd_recording\":1}\r\n\r\n";
  for (size_t size = 16380; size < 16388; ++size) {
    absl::StrAppend(&text, "\n", sweep,
                    std::string(size - sweep.size() - 1, ' '), "}");
  }
  ASSERT_OK_AND_ASSIGN(const Recording recording,
                       ReadRecording(dir_.Write("edited", text)));
  EXPECT_EQ(recording.sweeps.size(), 8U);
}

class Protocol : public SweepFixture {
 protected:
  void SetUp() override {
    int ends[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    daemon_.Reset(ends[0]);
    worker_.Reset(ends[1]);
  }

  worker::Result Ask(const worker::Step& step) {
    worker::Result result;
    EXPECT_OK(SendMessage(daemon_.get(), step));
    EXPECT_OK(ReceiveMessage(daemon_.get(), absl::Minutes(1), result));
    return result;
  }

  UniqueFd daemon_, worker_;
};

TEST_F(Protocol, AWorkerGreetsAnswersAndLeavesOnceItsContextIsRuined) {
  AddEngine(100).fault = Fault::kCrash;
  int exit_status = -1;
  std::thread worker(
      [&] { exit_status = ServeSteps(worker_.get(), {}, &gpu_); });
  worker::Hello hello;
  EXPECT_OK(ReceiveMessage(daemon_.get(), absl::Minutes(1), hello));
  EXPECT_EQ(hello.release(), Release());

  auto step = Parse<worker::Step>("open { fraction: 1 }");
  *step.mutable_open()->mutable_problem() = key_.problem();
  EXPECT_EQ(Ask(step).memory().total_bytes(), gpu_.total_bytes);
  *step.mutable_run() = EngineChoice(5);
  EXPECT_TRUE(absl::IsUnimplemented(FromError(Ask(step).error())));
  *step.mutable_run() = EngineChoice(0);
  EXPECT_TRUE(Ask(step).error().fatal());
  worker.join();
  EXPECT_EQ(exit_status, 1);
}

TEST_F(Protocol, SilenceGarbageAndAClosedSocketAreErrors) {
  worker::Result result;
  EXPECT_THAT(ReceiveMessage(daemon_.get(), absl::Milliseconds(1), result),
              Fails(absl::StatusCode::kDeadlineExceeded, "in time"));
  ASSERT_EQ(write(worker_.get(), "text", 4), 4);
  EXPECT_THAT(ReceiveMessage(daemon_.get(), absl::Minutes(1), result),
              Fails(absl::StatusCode::kAborted, "claims"));
  worker_.Reset();
  EXPECT_THAT(SendMessage(daemon_.get(), result),
              Fails(absl::StatusCode::kAborted, "closed"));
}

}  // namespace
}  // namespace tunerd
