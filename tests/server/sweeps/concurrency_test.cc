// Many clients on one daemon, and many daemons on one cache.

#include <atomic>
#include <random>
#include <set>
#include <thread>

#include "absl/time/clock.h"
#include "cache/cache.h"
#include "host/environment.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;

std::string WaitAs(int caller) {
  return absl::StrCat(kWait, " caller {id: '", caller, "'}");
}

TEST(ConcurrencyTest, SixtyFourClientsShareOneSweep) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start());
  daemon.Set(Cue::kHold);
  // Each also asks for a problem of its own, which shows that it has arrived.
  std::vector<std::jthread> clients;
  for (int client = 0; client < 64; ++client) {
    clients.emplace_back([&daemon, client] {
      ASSERT_OK_AND_ASSIGN(
          const auto response,
          Connection(daemon.socket())
              .Decide(DecideOn({1, 2 + client}, WaitAs(client)), kPatience));
      EXPECT_THAT(response.decisions(0), IsSwept());
    });
  }
  ASSERT_TRUE(AwaitQueueDepth(daemon, 65));
  daemon.Set(Cue::kHold, false);
  clients.clear();
  EXPECT_THAT(daemon.Opened(), testing::Contains(1).Times(1));
}

std::future<v1::Decision> AskLaterOn(Connection& connection, int batch) {
  return std::async(std::launch::async, [&connection, batch] {
    return connection.Decide(DecideOn({batch}, kWait), kPatience)
        .value()
        .decisions(0);
  });
}

TEST(ConcurrencyTest, AUserGetsNoSecondShareOfTheQueueWithAnotherId) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start({"--max-queue", "8"}));
  daemon.Set(Cue::kHold);
  for (int id = 1; id <= 4; ++id) {
    Ask(daemon, id,
        absl::StrCat("on_miss: ON_MISS_BACKGROUND caller {id: '", id, "'}"));
  }
  EXPECT_EQ(daemon.status().queue_depth(), 2);
}

TEST(ConcurrencyTest, OneUsersFloodDelaysAnotherByOneSweep) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start({"--max-queue", "8"}));
  const auto stranger = ConnectAsAnotherUser(daemon);
  if (stranger == nullptr) GTEST_SKIP() << "needs root and a second user";
  daemon.Set(Cue::kHold);
  auto flood = std::async(std::launch::async, [&] {
    return daemon.connection().Decide(DecideOn({1, 2, 3, 4, 5}, WaitAs(1)),
                                      kPatience);
  });
  ASSERT_TRUE(AwaitQueueDepth(daemon, 4));
  ASSERT_TRUE(daemon.AwaitOpened(1));
  auto other = AskLaterOn(*stranger, 100);
  ASSERT_TRUE(AwaitQueueDepth(daemon, 5));
  daemon.Set(Cue::kHold, false);

  EXPECT_THAT(other.get(), IsSwept());
  ASSERT_OK_AND_ASSIGN(const auto response, flood.get());
  EXPECT_THAT(response.decisions(4),
              Misses(v1::MISS_REASON_OVERLOADED, "--max-queue 8"));
  EXPECT_THAT(daemon.Opened(), ElementsAre(1, 100, 2, 3, 4));
}

TEST(ConcurrencyTest, WaitingCallsAreBoundedForEachUserAndInAll) {
  DaemonProcess daemon;
  ASSERT_OK(daemon.Start({"--max-waiting-calls", "2"}));
  const auto stranger = ConnectAsAnotherUser(daemon);
  if (stranger == nullptr) GTEST_SKIP() << "needs root and a second user";
  const auto refused =
      Misses(v1::MISS_REASON_OVERLOADED, "--max-waiting-calls");
  daemon.Set(Cue::kHold);
  auto first = AskLater(daemon, 1, WaitAs(1));
  ASSERT_TRUE(AwaitQueueDepth(daemon, 1));
  EXPECT_THAT(Ask(daemon, 2, WaitAs(2)), refused);
  auto second = AskLaterOn(*stranger, 2);
  ASSERT_TRUE(AwaitQueueDepth(daemon, 2));
  EXPECT_THAT(TuneOne(daemon, 3), refused);

  daemon.Set(Cue::kHold, false);
  EXPECT_THAT(first.get(), IsSwept());
  EXPECT_THAT(second.get(), IsSwept());
  EXPECT_THAT(Ask(daemon, 3, WaitAs(1)), IsSwept());
}

class TwoDaemonsTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(first_.Start());
    ASSERT_OK(second_.Start({"--db", first_.db()}));
    first_.Set(Cue::kHold);
    Ask(first_, 1, "on_miss: ON_MISS_BACKGROUND");
    ASSERT_TRUE(first_.AwaitOpened(1));
    waiting_ = AskLater(second_, 1);
    ASSERT_TRUE(AwaitQueueDepth(second_, 1));
  }

  DaemonProcess first_;
  DaemonProcess second_;
  std::future<v1::Decision> waiting_;  // On the second, for the first's sweep.
};

TEST_F(TwoDaemonsTest, ShareOneSweepHoweverLongWhileOtherKeysGoOn) {
  EXPECT_THAT(Ask(second_, 2, kWait), IsSwept());
  // Longer than a claim lasts that is not renewed.
  EXPECT_EQ(waiting_.wait_for(std::chrono::seconds(7)),
            std::future_status::timeout);
  first_.Set(Cue::kHold, false);
  EXPECT_THAT(waiting_.get(), IsSwept());
  EXPECT_THAT(second_.Opened(), ElementsAre(2));
}

TEST_F(TwoDaemonsTest, TheSecondTakesOverWhenTheFirstIsKilled) {
  first_.Stop(SIGKILL);
  EXPECT_THAT(waiting_.get(), IsSwept());
  EXPECT_THAT(second_.Opened(), ElementsAre(1));
}

// Has `daemon` sweep new problems until it dies, and notes those acknowledged.
void SweepUntilKilled(const DaemonProcess& daemon, std::atomic<int>& next_batch,
                      std::vector<int>& acknowledged) {
  while (true) {
    const int batch = next_batch++;
    const auto response =
        daemon.connection().Decide(DecideOn({batch}, kWait), kPatience);
    if (!response.ok()) return;
    EXPECT_THAT(response->decisions(0), IsSwept());
    if (!response->decisions(0).not_stored()) acknowledged.push_back(batch);
  }
}

TEST(ConcurrencyTest, FourDaemonsKilledAtRandomLoseNothingAcknowledged) {
  const int kills_each = EnvironmentValue("TUNERD_LONG_TESTS") == "1" ? 50 : 3;
  const TempDir dir;
  const std::string db = dir / "cache.db";
  std::atomic<int> next_batch = 1;
  std::vector<int> acknowledged[4];
  std::vector<std::jthread> lives;
  for (int seed = 0; seed < 4; ++seed) {
    lives.emplace_back([&, seed] {
      std::mt19937 random(seed);
      DaemonProcess daemon;
      for (int kill = 0; kill < kills_each; ++kill) {
        ASSERT_OK(daemon.Start({"--db", db}));
        const int opened = static_cast<int>(daemon.Opened().size());
        const std::jthread client(SweepUntilKilled, std::cref(daemon),
                                  std::ref(next_batch),
                                  std::ref(acknowledged[seed]));
        EXPECT_TRUE(daemon.AwaitOpened(opened + 2));
        absl::SleepFor(absl::Microseconds(random() % 100'000));
        daemon.Stop(SIGKILL);
      }
    });
  }
  lives.clear();

  ASSERT_OK_AND_ASSIGN(const auto cache,
                       Cache::Open(db, {.access = Cache::Access::kRead}));
  EXPECT_OK(cache->CheckIntegrity());
  ASSERT_OK_AND_ASSIGN(const auto page, cache->List({}, 0, next_batch));
  std::set<int> stored;
  for (const v1::Entry& entry : page.entries) {
    stored.insert(static_cast<int>(entry.key().problem().x().dims(0)));
  }
  for (const std::vector<int>& batches : acknowledged) {
    EXPECT_GE(std::ssize(batches), kills_each);
    for (const int batch : batches)
      EXPECT_TRUE(stored.contains(batch)) << batch;
  }
}

}  // namespace
}  // namespace tunerd
