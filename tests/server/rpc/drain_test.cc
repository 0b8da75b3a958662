// A user's own daemon, and the drain of the machine's owner.

#include <filesystem>
#include <fstream>

#include "host/paths.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

TEST(OwnersDrainTest, StopsAUsersDaemonBeforeAndDuringSweepsUntilLifted) {
  const TestMachine machine;
  std::filesystem::create_directories(SystemRuntimeDir());
  const std::string marker = DrainMarker(SystemSocket(kScriptedUuid));
  const auto drained = Misses(v1::MISS_REASON_DRAINED, "drained");
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start({"--user"}));
  ASSERT_THAT(Ask(daemon, 1, kWait), IsSwept());

  std::ofstream(marker).flush();
  EXPECT_THAT(Ask(daemon, 2, kWait), drained);
  EXPECT_THAT(Ask(daemon, 1, kWait), IsHit());
  EXPECT_THAT(daemon.connection().Drain(Parse<v1::DrainRequest>("lift: true"),
                                        kPatience),
              Fails(absl::StatusCode::kFailedPrecondition, marker));
  EXPECT_THAT(daemon.Opened(), testing::ElementsAre(1));

  std::filesystem::remove(marker);
  ASSERT_TRUE(BecomesTrue([&] { return !daemon.status().drained(); }));
  daemon.Set(Cue::kHold);
  auto waiting = AskLater(daemon, 3);
  ASSERT_TRUE(daemon.AwaitOpened(2));
  std::ofstream(marker).flush();
  EXPECT_THAT(waiting.get(), drained);
  EXPECT_TRUE(BecomesTrue([&] { return !IsRunning(daemon.Workers().back()); }));
}

}  // namespace
}  // namespace tunerd
