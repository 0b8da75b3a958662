// What one machine's Storage gives to the shared tier and takes from it, where
// rewrites are involved.

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "conv/export.h"
#include "server/storage/storage.h"
#include "tests/cache/remote/fixture_entry.h"
#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class SharedRewritesTest : public testing::Test {
 protected:
  void SetUp() override {
    plain_.clear_rewrites();
    plain_.clear_rewrite_failures();
    plain_.clear_rewrites_searched();
    ASSERT_OK_AND_ASSIGN(
        auto cache,
        Cache::Open(dir_ / "cache.db", {.access = Cache::Access::kOwn}));
    storage_.emplace(std::move(cache), OpenTier());
  }

  std::unique_ptr<remote::Tier> OpenTier() const {
    return remote::Tier::Open(
               {.url = "file://" + dir_ / "tier", .timeout = absl::Minutes(1)})
        .value();
  }

  // The entry that this machine has after it stored `ours` and looked at a tier
  // that holds `theirs`.
  v1::Entry Outcome(const v1::Entry& ours, const v1::Entry& theirs) {
    EXPECT_OK(OpenTier()->Offer({theirs}, remote::Tier::Tie::kNewcomer));
    EXPECT_OK(storage_->cache().Put(ours, {}));
    KeyState state = State();
    storage_->FetchShared(ours.key(), state);
    return State().entry.value_or(v1::Entry());
  }

  KeyState State() { return storage_->Find(plain_.key()).value(); }

  void Deny(const std::string& text) {
    ASSERT_OK(storage_->cache().PutDenial(
        Parse<v1::Denial>("api: API_GRAPH reason: 'NaNs' " + text)));
  }

  TempDir dir_;
  std::optional<Storage> storage_;
  // A forward pass. Its rewrite runs engine 7.
  const v1::Entry rewritten_ = remote::FixtureEntry(2).entry;
  v1::Entry plain_ = rewritten_;  // The same from before rewrites.
};

TEST_F(SharedRewritesTest, AnEntryThatWasSearchedReplacesOneThatWasNot) {
  EXPECT_THAT(Outcome(plain_, rewritten_), EqualsProto(rewritten_));
}

TEST_F(SharedRewritesTest, ARewriteThatFailedHereDoesNotComeBack) {
  v1::Failure& failure = *plain_.add_rewrite_failures();
  *failure.mutable_choice() = rewritten_.rewrites(0).choice();
  failure.set_cause(v1::Failure::CAUSE_WRONG_RESULT);
  EXPECT_THAT(Outcome(plain_, rewritten_).rewrites(), IsEmpty());
  failure.set_cause(v1::Failure::CAUSE_NO_MEMORY);
  EXPECT_THAT(Outcome(plain_, rewritten_), EqualsProto(rewritten_));
}

TEST_F(SharedRewritesTest,
       ADeeperEntryFromBeforeRewritesDoesNotUndoTheirSearch) {
  plain_.set_effort(v1::EFFORT_DEEP);
  EXPECT_THAT(Outcome(rewritten_, plain_), EqualsProto(rewritten_));
}

TEST_F(SharedRewritesTest, FailuresOfRewritesOutliveAnEntryThatIsReplaced) {
  plain_.set_rewrites_searched(true);
  plain_.set_effort(v1::EFFORT_DEEP);
  const v1::Entry stored = Outcome(rewritten_, plain_);
  EXPECT_EQ(stored.effort(), v1::EFFORT_DEEP);
  EXPECT_THAT(stored.rewrite_failures(),
              ElementsAre(EqualsProto(rewritten_.rewrite_failures(0))));
  EXPECT_OK(CheckExportLine(ExportOf(stored, {})));
}

TEST_F(SharedRewritesTest, AnEntryWhoseBestRewriteIsDeniedHereIsNotTaken) {
  Deny("pass: PASS_FWD kernel: 7");
  EXPECT_THAT(Outcome(plain_, rewritten_), EqualsProto(plain_));
}

TEST_F(SharedRewritesTest, ASweepIsWithheldIfADenialCoversASwappedPass) {
  Deny("pass: PASS_DGRAD kernel: 9");
  storage_->Commit(rewritten_, {}, State());
  EXPECT_FALSE(OpenTier()->Fetch(plain_.key()).value());
}

TEST_F(SharedRewritesTest, ASweepIsPublishedIfNoRewriteCouldMeetTheDenial) {
  Deny("pass: PASS_WGRAD kernel: 9");
  Deny("pass: PASS_FWD kernel: 9 spatial_dims: 3");
  storage_->Commit(rewritten_, {}, State());
  ASSERT_OK_AND_ASSIGN(const auto shared, OpenTier()->Fetch(plain_.key()));
  EXPECT_THAT(shared.value_or(remote::Tier::Shared()).entry,
              EqualsProto(rewritten_));
}

}  // namespace
}  // namespace tunerd
