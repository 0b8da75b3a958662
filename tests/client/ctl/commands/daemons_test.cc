// Which daemon and cuDNN are chosen; status and drain.

#include "host/paths.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_F(Tunerctl, QueryStartsTheOwnDaemonAgainAndFindsItsHits) {
  Expect(0, {"tune", List({1})});
  StopOwnDaemons();
  EXPECT_THAT(Field("outcome", 0, {"query", List({1})}), ElementsAre("hit"));
  EXPECT_EQ(OwnDaemonsStarted(), 2);
}

TEST_F(Tunerctl, ItIsSaidIfTheDaemonKeepsAnotherCacheThanTheOneNamed) {
  machine_.Set("TUNERD_DB", machine_ / "first.db");
  EXPECT_THAT(Expect(0, {"tune", List({1})}).err,
              testing::Not(HasSubstr("warning")));
  machine_.Set("TUNERD_DB", machine_ / "second.db");
  EXPECT_THAT(Expect(0, {"tune", List({1})}).err,
              HasSubstr(machine_ / "first.db, not " + machine_ / "second.db"));
}

TEST_F(Tunerctl, TheSystemsDaemonIsUsedUnlessForbidden) {
  ASSERT_OK(StartSystemDaemon());
  EXPECT_THAT(Expect(0, {"tune", List({1})}).err, HasSubstr("system's daemon"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
  Expect(0, {"--user", "tune", List({2})});
  EXPECT_THAT(system_.Opened(), ElementsAre(1));
  EXPECT_THAT(own_.Opened(), ElementsAre(2));
}

TEST_F(Tunerctl, ACudnnThatCannotBeLoadedIsNotBlamedOnTheDaemon) {
  ASSERT_OK(StartSystemDaemon());
  const std::string folder = machine_.MakeFolder("broken");
  machine_.Write("broken/libcudnn.so.9", "");
  EXPECT_THAT(Run({"tune", List({1}), "--system", "--cudnn", folder}).err,
              testing::AllOf(HasSubstr("cannot be loaded"),
                             testing::Not(HasSubstr("the daemon"))));
}

TEST_F(Tunerctl, ASystemDaemonWithAnotherCudnnIsPassedOverUnlessForced) {
  ASSERT_OK(StartSystemDaemon({"--cudnn-dir", system_.InstallCudnn(91400)}));
  const std::string list = List({1});
  EXPECT_THAT(Expect(1, {"tune", list, "--system"}).err,
              HasSubstr("lacks cuDNN 9.19.0 for CUDA 13 (it has 9.14.0"));
  EXPECT_THAT(Field("cudnn", 0, {"tune", list, "--cudnn", "9.14"}),
              ElementsAre("9.14.0"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
  EXPECT_THAT(Field("cudnn", 0, {"tune", list}), ElementsAre("9.19.0"));
  EXPECT_EQ(OwnDaemonsStarted(), 1);
}

TEST_F(Tunerctl, CudnnIsPythonsUnlessAVersionOrAFolderIsNamed) {
  machine_.WriteScript("bin/python3",
                       "printf '\\000%s' " + InstallCudnn(92001));
  const std::string list = List({1});
  EXPECT_THAT(Field("cudnn", 0, {"tune", list}), ElementsAre("9.20.1"));
  EXPECT_THAT(Field("cudnn", 0, {"tune", list, "--cudnn", "9.19.0"}),
              ElementsAre("9.19.0"));
  EXPECT_THAT(Field("cudnn", 0, {"tune", list, "--cudnn", InstallCudnn(90800)}),
              ElementsAre("9.8.0"));
  EXPECT_THAT(Expect(1, {"tune", list, "--cudnn", "9.1"}).err,
              AllOf(HasSubstr("9.20.1"), HasSubstr("9.19.0")));
}

TEST_F(Tunerctl, ASocketsDaemonBringsItsCudnnAndFlagsOverrideTheVariable) {
  ASSERT_OK(system_.Start({"--cudnn-dir", system_.InstallCudnn(91400)}));
  machine_.Set("TUNERD_SOCKET", system_.socket());
  const std::string list = List({1});
  EXPECT_THAT(Field("cudnn", 0, {"tune", list}), ElementsAre("9.14.0"));
  EXPECT_THAT(Expect(1, {"tune", list, "--socket", machine_ / "none"}).err,
              HasSubstr(machine_ / "none"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);
  EXPECT_THAT(Field("cudnn", 0, {"tune", list, "--device", "0"}),
              ElementsAre("9.19.0"));
}

TEST_F(Tunerctl, ARecordingNeedsNoDriverAndSaysWhatItIs) {
  const std::string file = machine_ / "test.replay";
  ASSERT_OK(system_.Start({"--record", file}));
  Expect(0, {"tune", List({1}), "--socket", system_.socket()});
  system_.Stop();
  machine_.Set("MOCK_NVML_INIT", "9");  // The driver is not loaded.
  for (Words arguments : {Words{"tune", List({1})}, Words{"query", List({1})},
                          Words{"dump"}, Words{"status"}}) {
    arguments.insert(arguments.end(), {"--device", "replay:" + file});
    const ProcessOutput output = Expect(0, arguments);
    EXPECT_THAT(output.out, HasSubstr("Replay of "));
    EXPECT_THAT(output.out + output.err, HasSubstr("recording"));
  }
  EXPECT_THAT(
      Field("outcome", 1, {"tune", List({2}), "--device", "replay:" + file}),
      ElementsAre("error"));
  EXPECT_THAT(Expect(1, {"tune", List({1})}).err, HasSubstr("driver"));
}

TEST_F(Tunerctl, StatusCoversEveryDaemonAndStartsNone) {
  const ProcessOutput none = Expect(0, {"status"});
  EXPECT_THAT(none.out, IsEmpty());
  EXPECT_THAT(none.err, HasSubstr("No daemon is running"));
  EXPECT_EQ(OwnDaemonsStarted(), 0);

  machine_.Set("MOCK_NVML_GPUS", absl::StrCat(kScriptedUuid, ",GPU-second"));
  ASSERT_OK(StartSystemDaemon());
  Expect(0, {"tune", List({1, 2}), "--device", "1"});
  EXPECT_THAT(Field("uuid", 0, {"status"}),
              ElementsAre(kScriptedUuid, "GPU-second"));
  EXPECT_THAT(Field("sweeps", 0, {"status", "--device", "1"}),
              ElementsAre("2"));
  EXPECT_THAT(Field("sweeps", 0, {"status", "--system"}), ElementsAre("0"));
}

TEST_F(Tunerctl, DrainStopsEveryDaemonsSweepsButNoHitUntilLifted) {
  ASSERT_OK(StartSystemDaemon());
  Expect(0, {"tune", List({1})});
  Expect(0, {"tune", List({1}), "--user"});
  Expect(0, {"drain"});
  EXPECT_THAT(Field("drained", 0, {"status"}), ElementsAre("true", "true"));
  EXPECT_THAT(Field("worker_pid", 0, {"status"}), ElementsAre("", ""));
  EXPECT_THAT(Field("miss_reason", 1, {"tune", List({1, 2})}),
              ElementsAre("", "drained"));
  Expect(0, {"drain", "--lift"});
  Expect(0, {"tune", List({2})});
  Expect(0, {"tune", List({2}), "--user"});
}

TEST_F(Tunerctl, ADrainHoldsAndIsLiftedWhileNoDaemonRuns) {
  machine_.MakeFolder("run");
  for (const char* scope : {"--system", "--user"}) {
    Expect(0, {"drain", scope});
    EXPECT_THAT(Expect(0, {"status"}).err, HasSubstr("Drained"));
    const ProcessOutput refused = Expect(1, {"tune", List({1})});
    EXPECT_THAT(refused.out + refused.err, HasSubstr("drained"));
    StopOwnDaemons();
    Expect(0, {"drain", "--lift"});
  }
  EXPECT_THAT(own_.Opened(), IsEmpty());
  Expect(0, {"tune", List({1})});
}

}  // namespace
}  // namespace tunerd
