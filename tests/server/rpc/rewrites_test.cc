// Rewrites in the daemon's calls. They go only to callers who ask.

#include <memory>
#include <string>

#include "cache/cache.h"
#include "grpcpp/grpcpp.h"
#include "tests/server/calls.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

constexpr char kWantRewrites[] = "want_rewrites: true";

MATCHER(MentionsRewrites, "") {
  *result_listener << arg.ShortDebugString();
  return arg.DebugString().find("rewrite") != std::string::npos;
}

// The scripted entry for batch 1, with a swapped rewrite around engine 5.
class ServedRewriteTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(daemon_.Start());
    ASSERT_THAT(Ask(daemon_, 1, kWait), IsSwept());
    v1::Entry entry = StoredEntry(daemon_, 1);
    *entry.add_rewrites() = rewrite_;
    *entry.add_rewrite_failures()->mutable_choice() = rewrite_.choice();
    entry.set_rewrites_searched(true);
    ASSERT_OK_AND_ASSIGN(
        const auto cache,
        Cache::Open(daemon_.db(), {.access = Cache::Access::kWrite}));
    ASSERT_OK(cache->Put(entry, {}));
    stub_ = v1::Tuner::NewStub(grpc::CreateChannel(
        "unix:" + daemon_.socket(), grpc::InsecureChannelCredentials()));
  }

  absl::Status Pin(const v1::Choice& choice) {
    v1::SetPinRequest request;
    *request.mutable_problem() = SampleProblem(1);
    *request.mutable_choice() = choice;
    return daemon_.connection().SetPin(request, kPatience).status();
  }

  absl::Status DenyTheInnerEngine() {
    return daemon_.connection().SetDenial(
        Parse<v1::SetDenialRequest>("denial {api: API_GRAPH pass: PASS_DGRAD "
                                    "kernel: 5 reason: 'it smokes'}"),
        kPatience);
  }

  v1::ListEntriesResponse Entries(const std::string& request) {
    grpc::ClientContext context;
    v1::ListEntriesResponse response;
    EXPECT_TRUE(stub_
                    ->ListEntries(&context,
                                  Parse<v1::ListEntriesRequest>(request),
                                  &response)
                    .ok());
    return response;
  }

  v1::ListRulesResponse Rules(const std::string& request) {
    grpc::ClientContext context;
    v1::ListRulesResponse response;
    EXPECT_TRUE(stub_
                    ->ListRules(&context, Parse<v1::ListRulesRequest>(request),
                                &response)
                    .ok());
    return response;
  }

  const v1::Candidate rewrite_ = Parse<v1::Candidate>(R"(
      choice {
        rewrite {
          recipe {axes {} axes {} merge: 1 layout: LAYOUT_NHWC
                  x_multiple: 4 y_multiple: 4 swap: true}
          engine {index: 5}
        }
        compute_type: DATA_TYPE_F32
      }
      timing {time_us: 10 samples: 9}
      check {samples: 64})");
  DaemonProcess daemon_;
  std::unique_ptr<v1::Tuner::Stub> stub_;
};

TEST_F(ServedRewriteTest, CallersWhoAskGetItBesideThePlainKernel) {
  for (const v1::Decision& decision :
       {Ask(daemon_, 1, kWantRewrites), TuneOne(daemon_, 1, kWantRewrites),
        Ask(daemon_, 1, "want_rewrites: true on_miss: ON_MISS_WAIT")}) {
    EXPECT_THAT(decision, IsHit());
    EXPECT_THAT(decision.rewrite(), EqualsProto(rewrite_));
  }
  const v1::Entry entry = Entries(kWantRewrites).entries(0);
  EXPECT_THAT(entry.rewrites(), testing::ElementsAre(EqualsProto(rewrite_)));
  EXPECT_EQ(entry.rewrite_failures_size(), 1);
}

TEST_F(ServedRewriteTest, OtherCallersSeeNoneInAnyCall) {
  const auto expect_none = [&] {
    const auto plain = testing::Not(MentionsRewrites());
    EXPECT_THAT(Ask(daemon_, 1, "want_alternatives: true"), plain);
    EXPECT_THAT(Ask(daemon_, 1, kWait), plain);
    EXPECT_THAT(TuneOne(daemon_, 1), plain);
    EXPECT_THAT(Entries(""), plain);
    EXPECT_THAT(Rules(""), plain);
  };
  expect_none();
  ASSERT_OK(Pin(rewrite_.choice()));
  expect_none();
}

TEST_F(ServedRewriteTest, AnEntryFromBeforeThemIsAHitForJobsAndTunedOnce) {
  ASSERT_OK_AND_ASSIGN(
      const auto cache,
      Cache::Open(daemon_.db(), {.access = Cache::Access::kWrite}));
  ASSERT_OK(cache->Put(Entries("").entries(0), {}));
  EXPECT_FALSE(Ask(daemon_, 1, kWantRewrites).due_for_sweep());
  EXPECT_THAT(Ask(daemon_, 1, "want_rewrites: true on_miss: ON_MISS_WAIT"),
              IsHit());
  EXPECT_THAT(TuneOne(daemon_, 1), IsSwept());
  EXPECT_THAT(TuneOne(daemon_, 1), IsHit());
}

TEST_F(ServedRewriteTest, ItsPinKeepsThePlainKernelAndOutlastsTheEntry) {
  ASSERT_OK(Pin(rewrite_.choice()));
  EXPECT_THAT(Rules(kWantRewrites).pins(0).rewrite(), EqualsProto(rewrite_));
  ASSERT_OK(daemon_.connection().Clear(Parse<v1::ClearRequest>("all: true"),
                                       kPatience));
  const v1::Decision decision = Ask(daemon_, 1, kWantRewrites);
  EXPECT_THAT(decision, Picks(v1::OUTCOME_PINNED, 2));
  EXPECT_THAT(decision.rewrite(), EqualsProto(rewrite_));
}

TEST_F(ServedRewriteTest, OnlyAVerifiedOneThatIsNotDeniedCanBePinned) {
  v1::Choice other = rewrite_.choice();
  other.mutable_rewrite()->mutable_recipe()->set_swap(false);
  EXPECT_THAT(Pin(other),
              Fails(absl::StatusCode::kInvalidArgument, "not verified"));
  ASSERT_OK(DenyTheInnerEngine());
  EXPECT_THAT(Pin(rewrite_.choice()),
              Fails(absl::StatusCode::kFailedPrecondition, "it smokes"));
}

TEST_F(ServedRewriteTest, ADenialForItsInnerPassBarsItAndCostsOneSweep) {
  ASSERT_OK(DenyTheInnerEngine());
  const v1::Decision denied = Ask(daemon_, 1, kWantRewrites);
  EXPECT_THAT(denied, IsHit());
  EXPECT_FALSE(denied.has_rewrite());
  EXPECT_TRUE(denied.due_for_sweep());
  EXPECT_THAT(Ask(daemon_, 1, kWait), IsSwept());
  EXPECT_FALSE(Ask(daemon_, 1).due_for_sweep());
}

}  // namespace
}  // namespace tunerd
