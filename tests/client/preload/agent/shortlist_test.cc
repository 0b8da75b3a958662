#include "client/preload/agent/shortlist.h"

#include "tests/support/support.h"

namespace tunerd::preload {
namespace {

using ::testing::ElementsAre;

// The places in `ranking` of those that are listed. `broken` does not work.
std::vector<int> Listed(const std::string& ranking, int broken = -1) {
  const auto entry = Parse<v1::Entry>(ranking);
  const std::vector<const v1::Candidate*> all(entry.ranking().pointer_begin(),
                                              entry.ranking().pointer_end());
  const auto place = [&](const v1::Candidate* candidate) {
    return static_cast<int>(std::ranges::find(all, candidate) - all.begin());
  };
  std::vector<int> places;
  for (const v1::Candidate* candidate :
       MakeShortlist(all, [&](const v1::Candidate& each) {
         return place(&each) != broken;
       }).candidates) {
    places.push_back(place(candidate));
  }
  return places;
}

TEST(Shortlist, HasOnlyTheBestOfEachSettingThatWorks) {
  const std::string ranking = R"(
      ranking { notes { nondeterministic: true tf32: true } }
      ranking { notes { nondeterministic: true tf32: true } }
      ranking { notes { tf32: true } }
      ranking { notes { tf32: true } }
      ranking { notes { nondeterministic: true } }
      ranking {}
      ranking {})";
  EXPECT_THAT(Listed(ranking), ElementsAre(0, 2, 4, 5));
  EXPECT_THAT(Listed(ranking, 2), ElementsAre(0, 3, 4, 5));
  EXPECT_THAT(Listed("ranking {} ranking { notes { tf32: true } }"),
              ElementsAre(0));
}

TEST(Shortlist, EndsWithTheLeanestKernelThatIsNotFarSlower) {
  EXPECT_THAT(Listed(R"(
      ranking { timing { time_us: 10 } workspace_bytes: 900 }
      ranking { timing { time_us: 20 } workspace_bytes: 500 }
      ranking { timing { time_us: 30 } workspace_bytes: 100 }
      ranking { timing { time_us: 35 } notes { nondeterministic: true } }
      ranking { timing { time_us: 900 } })"),
              ElementsAre(0, 2));
}

}  // namespace
}  // namespace tunerd::preload
