#include "client/resolver/size_limit.h"

#include "tests/support/support.h"

namespace tunerd {
namespace {

TEST(SizeLimit, AdmitsEveryPassOfALayersFirstThreeSizes) {
  SizeLimit limit;
  const auto admit = [&](const char* pass, int length, int filters) {
    return limit.Admit(SizingOf(CanonicalProblem(absl::StrCat(
        "dtype: DATA_TYPE_F32 pass: PASS_", pass, " x { dims: [1, 4, ", length,
        "] } w { dims: [", filters, ", 4, 3] }"))));
  };
  for (const char* pass : {"FWD", "DGRAD", "WGRAD"}) {
    for (const int length : {10, 20, 30}) EXPECT_TRUE(admit(pass, length, 8));
    EXPECT_FALSE(admit(pass, 40, 8));
  }
  EXPECT_TRUE(admit("FWD", 40, 16));
}

TEST(SizeLimit, SparesALayerThatWasTunedAheadUntilItKeepsMissing) {
  SizeLimit limit;
  const auto at = [](size_t layer, size_t size) {
    return Sizing{layer, size, v1::PASS_FWD};
  };
  for (const size_t layer : {0, 1, 2}) {
    for (const size_t size : {1, 2, 3}) limit.Admit(at(layer, size));
  }
  limit.NoteHit(at(1, 3));  // The job's own sweep.
  limit.NoteHit(at(2, 4));
  limit.Admit(at(0, 5));
  EXPECT_FALSE(limit.WorthAsking(at(1, 5)));
  for (int i = 0; i < SizeLimit::kGrace; ++i) {
    ASSERT_TRUE(limit.WorthAsking(at(2, 5 + i)));
    limit.Admit(at(2, 5 + i));
  }
  EXPECT_FALSE(limit.WorthAsking(at(2, 0)));
}

}  // namespace
}  // namespace tunerd
