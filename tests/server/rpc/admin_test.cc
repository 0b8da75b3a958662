// The calls of the admin socket.

#include "host/files.h"
#include "host/paths.h"
#include "tests/server/calls.h"

namespace tunerd {
namespace {

using ::testing::HasSubstr;

class AdminTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(daemon_.Start());
    ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  }

  absl::StatusOr<v1::ClearResponse> Clear(const std::string& text) {
    return daemon_.connection().Clear(Parse<v1::ClearRequest>(text), kPatience);
  }

  absl::Status Drain(const std::string& text = "") {
    return daemon_.connection().Drain(Parse<v1::DrainRequest>(text), kPatience);
  }

  absl::Status Pin(int batch, const std::string& text) {
    auto request = Parse<v1::SetPinRequest>(text);
    *request.mutable_problem() = SampleProblem(batch);
    return daemon_.connection().SetPin(request, kPatience).status();
  }

  absl::Status Deny(const std::string& text) {
    auto request = Parse<v1::SetDenialRequest>(text);
    request.mutable_denial()->set_api(v1::API_GRAPH);
    request.mutable_denial()->set_pass(SampleProblem().pass());
    return daemon_.connection().SetDenial(request, kPatience);
  }

  DaemonProcess daemon_;
};

TEST_F(AdminTest, ClearCountsFirstAndWantsAnEmptyFilterConfirmed) {
  EXPECT_THAT(Clear(""), Fails(absl::StatusCode::kInvalidArgument, "all"));
  ASSERT_OK_AND_ASSIGN(const auto counted, Clear("all: true dry_run: true"));
  EXPECT_EQ(counted.entries(), 1);
  EXPECT_EQ(counted.db_path(), daemon_.db());
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
  ASSERT_OK(Clear("all: true"));
  EXPECT_THAT(Ask(daemon_, 1), Misses(v1::MISS_REASON_UNKNOWN, ""));
}

TEST_F(AdminTest, APinIsServedUntilItIsRemoved) {
  ASSERT_OK(Pin(1, "choice {engine {index: 1}}"));
  EXPECT_THAT(Ask(daemon_, 1), Picks(v1::OUTCOME_PINNED, 1));
  ASSERT_OK_AND_ASSIGN(const auto rules,
                       daemon_.connection().ListRules(kPatience));
  EXPECT_EQ(rules.pins_size(), 1);
  ASSERT_OK(Pin(1, "remove: true"));
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
  EXPECT_THAT(Pin(1, "remove: true"), Fails(absl::StatusCode::kNotFound, ""));
}

TEST_F(AdminTest, OnlyAVerifiedKernelThatIsNotDeniedCanBePinned) {
  EXPECT_THAT(Pin(2, ""), Fails(absl::StatusCode::kNotFound, "tune it first"));
  EXPECT_THAT(Pin(1, "choice {engine {index: 9}}"),
              Fails(absl::StatusCode::kInvalidArgument, "not verified"));
  ASSERT_OK(Deny("denial {kernel: 2 reason: 'it smokes'}"));
  EXPECT_THAT(Pin(1, "choice {engine {index: 2}}"),
              Fails(absl::StatusCode::kFailedPrecondition, "it smokes"));
}

TEST_F(AdminTest, ADeniedKernelIsNeitherServedNorTried) {
  EXPECT_THAT(Deny("denial {kernel: 2}"),
              Fails(absl::StatusCode::kInvalidArgument, "reason"));
  ASSERT_OK(Deny("denial {kernel: 2 reason: 'it smokes'}"));
  EXPECT_THAT(Ask(daemon_, 1), Picks(v1::OUTCOME_HIT, 1));
  EXPECT_THAT(Ask(daemon_, 2, kWait), Picks(v1::OUTCOME_SWEPT, 1));
  ASSERT_OK_AND_ASSIGN(const auto rules,
                       daemon_.connection().ListRules(kPatience));
  EXPECT_TRUE(rules.denials().begin()->built_in());
  EXPECT_EQ(rules.denials().rbegin()->reason(), "it smokes");

  ASSERT_OK(Deny("denial {kernel: 2} remove: true"));
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
  EXPECT_THAT(Ask(daemon_, 2), Picks(v1::OUTCOME_HIT, 1));
}

TEST_F(AdminTest, ADeniedWinnerIsSweptAgainOnceByTuneOrAWaitingClient) {
  ASSERT_THAT(TuneOne(daemon_, 2, "effort: EFFORT_DEEP budget {nanos: 1000}"),
              IsSwept());
  DenyEngine(daemon_, 2);
  EXPECT_THAT(Ask(daemon_, 1, kWait), Picks(v1::OUTCOME_SWEPT, 1));
  EXPECT_THAT(Ask(daemon_, 1, kWait), Picks(v1::OUTCOME_HIT, 1));
  EXPECT_THAT(TuneOne(daemon_, 2), Picks(v1::OUTCOME_SWEPT, 1));
  EXPECT_THAT(TuneOne(daemon_, 2), Picks(v1::OUTCOME_HIT, 1));
  EXPECT_EQ(StoredEntry(daemon_, 2).effort(), v1::EFFORT_QUICK);
}

TEST_F(AdminTest, DenialsThatLeaveNoKernelCostOneSweep) {
  for (const int engine : {0, 1, 2}) DenyEngine(daemon_, engine);
  const auto denied = Misses(v1::MISS_REASON_NO_FIT, "deny --remove");
  EXPECT_THAT(Ask(daemon_, 1, kWait), denied);
  EXPECT_THAT(Ask(daemon_, 1, kWait), denied);
  EXPECT_THAT(TuneOne(daemon_, 1), denied);
  EXPECT_THAT(daemon_.Opened(), testing::ElementsAre(1, 1));
  DenyEngine(daemon_, 0, /*lift=*/true);
  EXPECT_THAT(Ask(daemon_, 1, kWait), Picks(v1::OUTCOME_SWEPT, 0));
}

TEST_F(AdminTest, AUsersTextCannotForgeALineOfTheLog) {
  ASSERT_OK(Pin(1, R"(reason: 'a\n<0>b\033[2J')"));
  EXPECT_THAT(daemon_.log(), HasSubstr(R"(a\x0a<0>b\x1b[2J)"));
}

TEST_F(AdminTest, DrainingEndsASweepAtOnceAndLastsAcrossARestart) {
  daemon_.Set(Cue::kHold);
  auto waiting = AskLater(daemon_, 2);
  ASSERT_TRUE(daemon_.AwaitOpened(2));
  ASSERT_OK(Drain());
  EXPECT_FALSE(IsRunning(daemon_.Workers().back()));
  EXPECT_THAT(waiting.get(), Misses(v1::MISS_REASON_DRAINED, "drained"));
  daemon_.Set(Cue::kHold, false);

  ASSERT_OK(daemon_.Restart());
  EXPECT_TRUE(daemon_.status().drained());
  EXPECT_THAT(Ask(daemon_, 1), IsHit());
  EXPECT_THAT(TuneOne(daemon_, 2), Misses(v1::MISS_REASON_DRAINED, "drained"));
  ASSERT_OK(Drain("lift: true"));
  EXPECT_FALSE(PathExists(DrainMarker(daemon_.socket())));
  EXPECT_THAT(Ask(daemon_, 2, kWait), IsSwept());
}

TEST_F(AdminTest, DrainingDismissesAnIdleWorker) {
  ASSERT_OK(Drain());
  EXPECT_FALSE(IsRunning(daemon_.Workers().back()));
}

}  // namespace
}  // namespace tunerd
