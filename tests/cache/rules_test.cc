// Pins, denials and claims.

#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Optional;

using RulesTest = OpenCacheTest;

TEST_F(RulesTest, FindGivesTheKeysPinAndTheDenialsOfItsApiAndPass) {
  v1::Denial legacy = DenialOf(1);
  legacy.set_api(v1::API_LEGACY);
  for (const v1::Denial& denial :
       {legacy, DenialOf(2), DenialOf(3, v1::PASS_WGRAD)}) {
    ASSERT_OK(cache_->PutDenial(denial));
  }
  ASSERT_OK(cache_->PutPin(PinOf(BatchEntry(1))));

  ASSERT_OK_AND_ASSIGN(const KeyState found, cache_->Find(BatchKey(1)));
  EXPECT_FALSE(found.entry);
  EXPECT_THAT(found.pin, Optional(EqualsProto(PinOf(BatchEntry(1)))));
  EXPECT_THAT(found.denials, ElementsAre(EqualsProto(DenialOf(2))));
  EXPECT_THAT(cache_->Find(BatchKey(2)), FindsNothing());
}

TEST_F(RulesTest, AKeyHasOnePinUntilItIsRemoved) {
  v1::Pin pin = PinOf(BatchEntry(1));
  ASSERT_OK(cache_->PutPin(pin));
  pin.mutable_candidate()->set_workspace_bytes(kFiveGiB);
  ASSERT_OK(cache_->PutPin(pin));
  EXPECT_THAT(cache_->Pins(), Yields(ElementsAre(EqualsProto(pin))));

  EXPECT_OK(cache_->RemovePin(pin.key()));
  EXPECT_THAT(cache_->RemovePin(pin.key()), Fails(Code::kNotFound, "no pin"));
  EXPECT_THAT(cache_->Warnings(), IsEmpty());
}

TEST_F(RulesTest, AnUnparsablePinFailsItsKeyUntilItIsRemoved) {
  ASSERT_OK(cache_->PutPin(PinOf(BatchEntry(1))));
  RunSql(path_, "UPDATE pins SET pin = x'ff'");
  EXPECT_THAT(cache_->Find(BatchKey(1)), Fails(Code::kDataLoss, "Pin"));
  EXPECT_THAT(cache_->CheckIntegrity(), Fails(Code::kDataLoss, "Pin"));
  ASSERT_OK(cache_->RemovePin(BatchKey(1)));
  EXPECT_THAT(cache_->Find(BatchKey(1)), FindsNothing());
}

TEST_F(RulesTest, DenialsThatDifferInTheReasonAloneAreTheSame) {
  v1::Denial reworded = DenialOf(7);
  reworded.set_reason("it's slow; DROP TABLE denials");
  v1::Denial bounded = DenialOf(7);
  bounded.set_max_cudnn(91400);
  for (const v1::Denial& denial : {DenialOf(7), reworded, bounded}) {
    ASSERT_OK(cache_->PutDenial(denial));
  }
  EXPECT_THAT(cache_->Denials(),
              Yields(ElementsAre(EqualsProto(reworded), EqualsProto(bounded))));

  EXPECT_OK(cache_->RemoveDenial(DenialOf(7)));
  EXPECT_THAT(cache_->RemoveDenial(DenialOf(7)),
              Fails(Code::kNotFound, "denial"));
  EXPECT_THAT(cache_->Denials(), Yields(ElementsAre(EqualsProto(bounded))));
}

class ClaimsTest : public OpenCacheTest {
 protected:
  absl::StatusOr<bool> Claim(const std::string& owner, int64_t batch = 1) {
    return cache_->Claim(BatchKey(batch), owner, absl::Seconds(10));
  }
};

TEST_F(ClaimsTest, AClaimExcludesOthersFromItsKeyUntilItExpires) {
  EXPECT_THAT(Claim("a"), Yields(true));
  EXPECT_THAT(Claim("b", 2), Yields(true));
  clock_.Advance(absl::Milliseconds(9999));
  EXPECT_THAT(Claim("b"), Yields(false));
  clock_.Advance(absl::Milliseconds(1));
  EXPECT_THAT(Claim("b"), Yields(true));
  EXPECT_THAT(Claim("a"), Yields(false));
  EXPECT_THAT(RunSql(path_, "SELECT owner FROM claims"), ElementsAre("b"));
}

TEST_F(ClaimsTest, SettingTheClockBackDoesNotProlongIt) {
  ASSERT_THAT(Claim("a"), Yields(true));
  clock_.Advance(-absl::Seconds(10));
  EXPECT_THAT(Claim("b"), Yields(false));
  clock_.Advance(-absl::Hours(1));
  EXPECT_THAT(Claim("b"), Yields(true));
}

TEST_F(ClaimsTest, TheOwnerRenewsIt) {
  ASSERT_THAT(Claim("a"), Yields(true));
  clock_.Advance(absl::Seconds(9));
  EXPECT_THAT(Claim("a"), Yields(true));
  clock_.Advance(absl::Seconds(9));
  EXPECT_THAT(Claim("b"), Yields(false));
}

TEST_F(ClaimsTest, OnlyTheOwnerReleasesIt) {
  ASSERT_THAT(Claim("a"), Yields(true));
  ASSERT_OK(cache_->Release(BatchKey(1), "b"));
  EXPECT_THAT(Claim("b"), Yields(false));
  ASSERT_OK(cache_->Release(BatchKey(1), "a"));
  EXPECT_THAT(Claim("b"), Yields(true));
}

TEST_F(ClaimsTest, AnotherDaemonSeesItAndAPutEndsIt) {
  ASSERT_OK_AND_ASSIGN(const auto other, Open());
  ASSERT_THAT(other->Claim(BatchKey(1), "a", absl::Seconds(10)), Yields(true));
  EXPECT_THAT(Claim("b"), Yields(false));
  ASSERT_OK(other->Put(BatchEntry(1), {}));
  EXPECT_THAT(Claim("b"), Yields(true));
}

}  // namespace
}  // namespace tunerd
