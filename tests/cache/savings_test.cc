#include "cache/tables/savings.h"

#include <limits>

#include "conv/savings.h"
#include "tests/cache/cache_fixture.h"

namespace tunerd {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class SavingsTest : public OpenCacheTest {
 protected:
  static v1::Saving Of(const std::string& label, double served,
                       double heuristic) {
    v1::Saving saving;
    saving.set_label(label);
    saving.set_served_seconds(served);
    saving.set_heuristic_seconds(heuristic);
    return saving;
  }

  static auto Is(const std::string& label, double served, double heuristic) {
    return EqualsProto(Of(label, served, heuristic));
  }

  absl::Status Add(uid_t user, const std::vector<v1::Saving>& layers) {
    v1::AddSavingsRequest request;
    request.mutable_layers()->Assign(layers.begin(), layers.end());
    return cache_->AddSavings(user, request);
  }

  v1::ListSavingsResponse List(const std::string& request = "") {
    const auto response =
        cache_->ListSavings(Parse<v1::ListSavingsRequest>(request));
    EXPECT_TRUE(response.ok()) << response.status();
    return response.value_or(v1::ListSavingsResponse());
  }

  std::string Today() const { return DayOf(clock_.Now()); }
};

TEST_F(SavingsTest, AddUpByDayAndByLayerAcrossRestartsAndClearing) {
  EXPECT_THAT(List().days(), IsEmpty());
  const std::string first = Today();
  ASSERT_OK(Add(1, {Of("head", 1, 2), Of("'); --", 1, 4)}));
  ASSERT_OK(Add(1, {Of("head", 1, 2)}));
  cache_.reset();
  clock_.Advance(absl::Hours(24));
  ASSERT_OK_AND_ASSIGN(cache_, Open());
  ASSERT_OK(Add(2, {Of("head", 4, 8)}));
  ASSERT_OK(cache_->Clear(Parse<v1::ClearRequest>("all: true")).status());

  EXPECT_THAT(List().days(), ElementsAre(Is(first, 3, 8), Is(Today(), 4, 8)));
  EXPECT_THAT(List().layers(),
              ElementsAre(Is("head", 6, 12), Is("'); --", 1, 4)));
  EXPECT_THAT(List("first_day: '" + Today() + "'").layers(),
              ElementsAre(Is("head", 4, 8)));
  EXPECT_THAT(List("user: 1").days(), ElementsAre(Is(first, 3, 8)));
  EXPECT_THAT(List("user: 0").days(), IsEmpty());
}

TEST_F(SavingsTest, OneUsersLayersTakeBoundedRoomAndLeaveOthersTheirs) {
  std::vector<v1::Saving> many(kMaxSavingsInRequest);
  for (int round = 0; round < 3; ++round) {
    for (size_t i = 0; i < many.size(); ++i) {
      many[i] = Of(absl::StrCat(round, "-", i), 1, 2);
    }
    ASSERT_OK(Add(1, many));
  }
  ASSERT_OK(Add(2, {Of("mine", 1, 2)}));
  EXPECT_THAT(RunSql(path_, "SELECT count(*) FROM savings WHERE user = 1"),
              ElementsAre("201"));
  EXPECT_THAT(List("user: 2").layers(), ElementsAre(Is("mine", 1, 2)));
  const v1::ListSavingsResponse all = List();
  EXPECT_THAT(all.days(), ElementsAre(Is(Today(), 3073, 6146)));
  ASSERT_EQ(all.layers_size(), 201);
  EXPECT_THAT(all.layers(200), Is("", 2873, 5746));
}

TEST_F(SavingsTest, AreKeptForAYear) {
  ASSERT_OK(Add(1, {Of("old", 1, 2)}));
  clock_.Advance(savings::kKeptFor);
  ASSERT_OK(Add(1, {}));
  EXPECT_EQ(List().days_size(), 1);
  clock_.Advance(absl::Hours(24));
  ASSERT_OK(Add(1, {}));
  EXPECT_THAT(List().days(), IsEmpty());
}

TEST_F(SavingsTest, AClaimBeyondReasonIsRefusedWhole) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const double most = absl::ToDoubleSeconds(savings::kMostServedInADay);
  const std::pair<v1::Saving, const char*> bad[] = {
      {Of(std::string(257, 'x'), 1, 1), "label"},
      {Of("a", -1, 1), "served_seconds"},
      {Of("a", nan, 1), "served_seconds"},
      {Of("a", 1e300, 1e300), "64 GPUs"},
      {Of("a", most, most), "64 GPUs"},
      {Of("a", 1, nan), "heuristic_seconds"},
      {Of("a", 1, 0.5), "heuristic_seconds"},
      {Of("a", 1, 1001), "heuristic_seconds"}};
  for (const auto& [saving, words] : bad) {
    EXPECT_THAT(Add(1, {Of("good", 1, 2), saving}),
                Fails(Code::kInvalidArgument, words));
  }
  EXPECT_THAT(Add(1, std::vector<v1::Saving>(kMaxSavingsInRequest + 1)),
              Fails(Code::kInvalidArgument, "layers"));
  EXPECT_THAT(List().days(), IsEmpty());
  EXPECT_THAT(cache_->Warnings(), IsEmpty());
  EXPECT_THAT(cache_->ListSavings(
                  Parse<v1::ListSavingsRequest>("first_day: '2026-1-2'")),
              Fails(Code::kInvalidArgument, "first_day"));
}

}  // namespace
}  // namespace tunerd
