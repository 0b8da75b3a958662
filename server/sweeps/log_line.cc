#include "server/sweeps/log_line.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/proto_time.h"
#include "conv/choice.h"
#include "conv/names.h"
#include "conv/select.h"

namespace tunerd {

std::string SweepLogLine(const v1::Entry& entry) {
  const v1::Problem& problem = entry.key().problem();
  const auto timed = [&](const v1::Candidate& candidate) {
    return absl::StrFormat("%s, %.1f us",
                           FormatChoice(problem.pass(), candidate.choice()),
                           candidate.timing().time_us());
  };
  std::string line =
      absl::StrFormat("swept %s in %.2f s: ", Describe(problem),
                      absl::ToDoubleSeconds(FromProto(entry.sweep_time())));
  if (entry.ranking().empty()) return line + "no kernel passed";
  absl::StrAppend(&line, timed(entry.ranking(0)));
  if (entry.provisional() != v1::PROVISIONAL_UNSPECIFIED) {
    absl::StrAppend(&line, ", provisional (", Name(entry.provisional()), ")");
  }
  if (!entry.rewrites().empty() && Beats(entry.rewrites(0), entry.ranking(0))) {
    absl::StrAppend(&line, "; rewrite ", timed(entry.rewrites(0)));
  }
  return line;
}

}  // namespace tunerd
