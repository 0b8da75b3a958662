// released/resnet50.replay is a recording of format 1, as commit 04264ff
// shipped it. released/picks.csv has the winners that the search of that commit
// gave for it. Do not record it again: it stands for the files that users have.

#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "tests/support/support.h"
#include "tuner/replay/player.h"
#include "tuner/search/sweep.h"

namespace tunerd {
namespace {

TEST(ReleasedRecording, GivesTheReleasedPicksAtBothEfforts) {
  const std::string folder = SourcePath("tests/tuner/replay/released/");
  ASSERT_OK_AND_ASSIGN(const Recording recording,
                       ReadRecording(folder + "resnet50.replay"));
  Player player(recording);
  v1::Key key;
  *key.mutable_device() = ReplayDevice(recording.header);
  *key.mutable_cudnn() = recording.header.cudnn();

  std::ifstream picks(folder + "picks.csv");
  std::string expected;
  ASSERT_TRUE(std::getline(picks, expected));
  ASSERT_EQ(expected, "recording_line,quick,deep");
  int line = 1;  // The recording's header.
  for (const worker::Sweep& sweep : recording.sweeps) {
    *key.mutable_problem() = sweep.problem();
    std::string row = absl::StrCat(++line);
    for (const v1::Effort effort : {v1::EFFORT_QUICK, v1::EFFORT_DEEP}) {
      ASSERT_OK_AND_ASSIGN(const SweepResult result,
                           Sweep(player, key, {.effort = effort}));
      ASSERT_GT(result.entry.ranking_size(), 0) << row;
      absl::StrAppend(&row, ",", ChoiceKey(result.entry.ranking(0).choice()));
    }
    ASSERT_TRUE(std::getline(picks, expected)) << row;
    EXPECT_EQ(row, expected) << ProblemKey(sweep.problem());
  }
  EXPECT_FALSE(std::getline(picks, expected)) << "not replayed: " << expected;
}

}  // namespace
}  // namespace tunerd
