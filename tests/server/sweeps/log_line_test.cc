#include "server/sweeps/log_line.h"

#include "tests/support/support.h"

namespace tunerd {
namespace {

using ::testing::EndsWith;

TEST(SweepLogLine, NamesARewriteOnlyIfItBeatsThePlainKernel) {
  auto entry = Parse<v1::Entry>(R"(
      ranking {choice {engine {index: 7} compute_type: DATA_TYPE_F32}
               timing {time_us: 100}}
      rewrites {choice {rewrite {recipe {axes {} axes {} merge: 2
                                         layout: LAYOUT_NHWC}
                                 engine {index: 5}}
                        compute_type: DATA_TYPE_F32}
                timing {time_us: 25}})");
  *entry.mutable_key()->mutable_problem() = SampleProblem();
  EXPECT_THAT(SweepLogLine(entry),
              EndsWith(": eng7, 100.0 us; rewrite merge 2 groups, channels "
                       "last: eng5, 25.0 us"));

  entry.mutable_rewrites(0)->mutable_timing()->set_time_us(99);
  EXPECT_THAT(SweepLogLine(entry), EndsWith(": eng7, 100.0 us"));

  entry.clear_ranking();
  EXPECT_THAT(SweepLogLine(entry), EndsWith(": no kernel passed"));
}

}  // namespace
}  // namespace tunerd
