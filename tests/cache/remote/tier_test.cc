// The shared tier by itself.

#include "cache/remote/tier.h"

#include <csignal>
#include <filesystem>

#include "absl/strings/str_replace.h"
#include "absl/synchronization/notification.h"
#include "conv/export.h"
#include "tests/cache/remote/fixture_entry.h"
#include "tests/cache/remote/redis.h"
#include "tests/host/machine.h"

namespace tunerd::remote {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(TierTest, RefusesWhatIsNoUrlOfATier) {
  for (const char* url :
       {"localhost", "rediss://localhost", "redis://", "redis://localhost:0",
        "redis://localhost:x", "redis://localhost/-1", "redis://[::1",
        "redis://localhost?password=x", "redis://me@localhost",
        "redis+unix://here.sock", "file://folder",
        "redis://localhost:", "redis://localhost/1/2", "redis://localhost#x",
        "redis://local host", "redis://[nonsense]"}) {
    EXPECT_THAT(Tier::Open({url}),
                Fails(absl::StatusCode::kInvalidArgument, "--remote"))
        << url;
  }
  EXPECT_OK(Tier::Open({"redis://[::1]:6380/2"}));
  EXPECT_OK(Tier::Open({"redis://localhost/"}));
  EXPECT_OK(Tier::Open({"file:///shared/my café #1/100%"}));
}

TEST(TierTest, LogsInOverTcpWithThePasswordOfAFile) {
  Redis redis;
  const std::string port = absl::StrCat(FreeLoopbackPort());
  ASSERT_OK(redis.Start(
      {"--bind", "127.0.0.1", "--port", port, "--requirepass", "sesame"}));
  const std::string url = "redis://default@127.0.0.1:" + port;
  const std::string right = redis.Write("right", "sesame\n");
  const Tier::Shared ours = FixtureEntry();
  const auto open = [](const Tier::Options& options) {
    return Tier::Open(options).value();
  };
  ASSERT_OK(open({url + "/3", right})->Offer(ours, Tier::Tie::kFirstPublished));
  EXPECT_TRUE(open({url + "/3", right})->Fetch(ours.entry.key()).value());
  EXPECT_FALSE(open({url, right})->Fetch(ours.entry.key()).value());
  EXPECT_THAT(
      open({url, redis.Write("wrong", "barley")})->Fetch(ours.entry.key()),
      Fails(absl::StatusCode::kFailedPrecondition, "WRONGPASS"));
}

TEST(TierTest, ARestartOfRedisBetweenCallsIsNoFailure) {
  Redis redis;
  ASSERT_OK(redis.Start());
  ASSERT_OK_AND_ASSIGN(const auto tier, Tier::Open({redis.url()}));
  std::signal(SIGPIPE, SIG_IGN);  // As tunerd and tunerctl do.
  EXPECT_OK(tier->Fetch(FixtureEntry().entry.key()));
  redis.Kill();
  ASSERT_OK(redis.Start());
  EXPECT_OK(tier->Fetch(FixtureEntry().entry.key()));
}

class FolderTierTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK_AND_ASSIGN(tier_, Tier::Open({"file://" + dir_.path()}));
    ASSERT_OK(tier_->Offer(ours_, Tier::Tie::kFirstPublished));
    file_ = std::filesystem::directory_iterator(dir_.path())->path().filename();
  }

  // As the first release does it. Returns the file's text.
  std::string PublishInFormat1(const v1::Entry& entry) const {
    return FileBytes(dir_.Write(
        kFormat1File, "{\"tunerd_export\":1}\n" +
                          FormatExportLine(ExportOf(entry, {})).value() +
                          "{\"end\":true}\n"));
  }

  v1::Entry Fetched() const {
    return tier_->Fetch(ours_.entry.key())
        .value()
        .value_or(Tier::Shared())
        .entry;
  }

  static constexpr char kFormat1File[] =
      "42b7c48cca5a2be79a27c06ad598269f.jsonl";

  TempDir dir_;
  const Tier::Shared ours_ = FixtureEntry();
  std::unique_ptr<Tier> tier_;
  std::string file_;
};

TEST_F(FolderTierTest, TheNameOfAKeyNeverChanges) {
  EXPECT_EQ(file_, "42b7c48cca5a2be79a27c06ad598269f.2.jsonl");
}

TEST_F(FolderTierTest, AnEntryOfFormat1IsReadAndNeverWritten) {
  std::filesystem::remove(dir_ / file_);
  const std::string released = PublishInFormat1(ours_.entry);
  EXPECT_THAT(Fetched(), EqualsProto(ours_.entry));

  const Tier::Shared rewritten = FixtureEntry(2);
  ASSERT_OK(tier_->Offer(rewritten, Tier::Tie::kFirstPublished));
  EXPECT_THAT(Fetched(), EqualsProto(rewritten.entry));
  EXPECT_EQ(FileBytes(dir_ / kFormat1File), released);
  EXPECT_THAT(tier_->Warnings(), testing::IsEmpty());
}

TEST_F(FolderTierTest, TheBetterOfTwoFormatsWinsAndTheNewerWinsATie) {
  v1::Entry released = ours_.entry;
  released.set_candidates_run(99);
  PublishInFormat1(released);
  EXPECT_THAT(Fetched(), EqualsProto(ours_.entry));
  released.set_effort(v1::EFFORT_DEEP);
  PublishInFormat1(released);
  EXPECT_THAT(Fetched(), EqualsProto(released));
}

TEST_F(FolderTierTest, ABadEntryOfFormat1CountsUntilAGoodOneIsPublished) {
  std::filesystem::rename(dir_ / file_, dir_ / kFormat1File);
  std::filesystem::resize_file(dir_ / kFormat1File, 100);
  ASSERT_OK(tier_->Offer(ours_, Tier::Tie::kFirstPublished));
  EXPECT_THAT(Fetched(), EqualsProto(ours_.entry));
  EXPECT_EQ(tier_->rejections(), 1);
}

TEST_F(FolderTierTest, AnEntryOfANewerFormatIsLeftAlone) {
  const std::string newer = "{\"tunerd_export\":99}\n{\"unheard_of\":1}\n";
  dir_.Write(file_, newer);
  EXPECT_FALSE(tier_->Fetch(ours_.entry.key()).value());
  ASSERT_OK_AND_ASSIGN(const Tier::Shared served,
                       tier_->Offer(ours_, Tier::Tie::kNewcomer));
  EXPECT_THAT(served.entry, EqualsProto(ours_.entry));
  EXPECT_EQ(FileBytes(dir_ / file_), newer);
  EXPECT_THAT(tier_->Warnings(), ElementsAre(HasSubstr("a newer format")));
}

TEST_F(FolderTierTest, ClearingRemovesEveryFormatAndCountsEachKeyOnce) {
  for (const char* request : {"all: true", "filter {gpu: 'script'}"}) {
    ASSERT_OK(tier_->Offer(ours_, Tier::Tie::kFirstPublished));
    PublishInFormat1(ours_.entry);
    EXPECT_EQ(tier_->Clear(Parse<v1::ClearRequest>(request)).value(), 1);
    EXPECT_TRUE(std::filesystem::is_empty(dir_.path()));
  }
}

TEST_F(FolderTierTest, TheFirstPublishedWinsEvenAgainstALowerTime) {
  Tier::Shared later = ours_;
  later.entry.mutable_ranking(0)->mutable_timing()->set_time_us(1);
  EXPECT_THAT(tier_->Offer(later, Tier::Tie::kFirstPublished)->entry,
              EqualsProto(ours_.entry));
  later.entry.set_effort(v1::EFFORT_DEEP);
  EXPECT_THAT(tier_->Offer(later, Tier::Tie::kFirstPublished)->entry,
              EqualsProto(later.entry));
  EXPECT_THAT(tier_->Offer(ours_, Tier::Tie::kNewcomer)->entry,
              EqualsProto(later.entry));
}

TEST_F(FolderTierTest, WhatFailsItsChecksIsCountedAndReplaced) {
  const std::string good = FileBytes(dir_ / file_);
  const std::string damages[] = {
      "", good.substr(0, good.size() - 20),
      absl::StrReplaceAll(good, {{"91900", "91400"}}),
      absl::StrReplaceAll(
          good, {{"\"check\":{\"samples\":1", "\"check\":{\"samples\":0"}}),
      absl::StrReplaceAll(good,
                          {{"\"effort\"", "\"provisional\":1,\"effort\""}})};
  for (const std::string& bad : damages) {
    dir_.Write(file_, bad);
    const uint64_t before = tier_->rejections();
    EXPECT_FALSE(tier_->Fetch(ours_.entry.key()).value()) << bad;
    EXPECT_EQ(tier_->rejections(), before + 1);
    ASSERT_OK(tier_->Offer(ours_, Tier::Tie::kFirstPublished));
    EXPECT_EQ(FileBytes(dir_ / file_), good);
  }
}

TEST_F(FolderTierTest, ClearingLeavesOtherFilesAlone) {
  const std::string other = dir_.Write("kernels.jsonl", "mine");
  EXPECT_EQ(tier_->Clear(Parse<v1::ClearRequest>("all: true")).value(), 1);
  EXPECT_EQ(FileBytes(other), "mine");
}

// As on a mount that hangs.
class HangingBackend : public Backend {
 public:
  explicit HangingBackend(std::shared_ptr<absl::Notification> repaired)
      : repaired_(std::move(repaired)) {}

  using Bytes = std::optional<std::string>;
  using Text = const std::string&;

  absl::StatusOr<Bytes> Get(Text) override { return Hang(Bytes()); }
  absl::StatusOr<bool> Swap(Text, const Bytes&, Text) override {
    return Hang(true);
  }
  absl::Status Remove(Text) override { return Hang(absl::OkStatus()); }
  absl::StatusOr<Names> List(Text) override { return Hang(Names()); }
  absl::StatusOr<bool> Lease(Text, Text, absl::Duration) override {
    return Hang(true);
  }
  absl::Status Release(Text, Text) override { return Hang(absl::OkStatus()); }

 private:
  template <typename Result>
  Result Hang(Result result) {
    repaired_->WaitForNotification();
    return result;
  }

  const std::shared_ptr<absl::Notification> repaired_;
};

TEST(CircuitBreakerTest, GivesUpOnACallThatHangsAndPausesLongerEachTime) {
  const auto repaired = std::make_shared<absl::Notification>();
  FakeClock clock;
  CircuitBreaker guard(std::make_unique<HangingBackend>(repaired),
                       absl::Milliseconds(50), clock);
  const auto call = [&] {
    return guard.Call(CircuitBreaker::Access::kRemove, &Backend::Remove,
                      std::string());
  };
  for (const uint64_t failures : {1, 2, 2}) {
    EXPECT_THAT(call(), Fails(absl::StatusCode::kDeadlineExceeded, "50ms"));
    EXPECT_EQ(guard.health().failures, failures);
    EXPECT_TRUE(guard.health().paused);
    clock.Advance(CircuitBreaker::kFirstPause);
  }
  repaired->Notify();
  EXPECT_TRUE(BecomesTrue([&] {
    clock.Advance(CircuitBreaker::kLongestPause);
    return call().ok();
  }));
}

}  // namespace
}  // namespace tunerd::remote
