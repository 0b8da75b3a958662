// Runs the fuzz targets without libFuzzer, the same way each time.
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "tests/fuzz/targets.h"

namespace tunerd::fuzz {
namespace {

class Fuzz : public testing::TestWithParam<Target> {};

TEST_P(Fuzz, TakesItsSeedsAndKeepsItsInvariantsUnderMutation) {
  const Target& target = GetParam();
  const Seeds seeds = target.seeds();
  for (const std::string& seed : seeds) {
    ASSERT_TRUE(target.run(seed)) << absl::CHexEscape(seed);
  }
  std::mt19937 random(1);
  const int runs = std::getenv("TUNERD_LONG_TESTS") != nullptr ? 20'000 : 300;
  for (int run = 0; run < runs; ++run) {
    std::string input = seeds[run % seeds.size()];
    for (int i = 0; i <= run % 3; ++i) input = Mutated(input, random);
    target.run(input);
    ASSERT_FALSE(HasFailure()) << "for the input " << absl::CHexEscape(input);
  }
}

INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(AllTargets()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tunerd::fuzz
