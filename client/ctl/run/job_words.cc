#include "client/ctl/run/job_words.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/string_view.h"

namespace tunerd::ctl {
namespace {

// The flags of `run` that take no value.
constexpr std::array<absl::string_view, 7> kRunSwitches = {
    "--exact-sizes", "--help", "--no-rewrites", "--strict", "--system",
    "--user",        "-h"};

// The first word from `next` on that is "--", or neither a flag nor its value.
size_t SkipFlags(const std::vector<std::string>& words, size_t next) {
  const auto more = [&] { return next < words.size() && words[next] != "--"; };
  while (more() && absl::StartsWith(words[next], "-")) {
    const std::string& flag = words[next++];
    if (more() && !absl::StrContains(flag, '=') &&
        std::ranges::count(kRunSwitches, flag) == 0) {
      ++next;
    }
  }
  return next;
}

}  // namespace

JobWords FindJobWords(const std::vector<std::string>& words) {
  const size_t name = SkipFlags(words, 1);
  if (name >= words.size() || words[name] != "run") return {words.size()};
  const size_t end = SkipFlags(words, name + 1);
  if (end == words.size()) return {end};
  const bool dashes = words[end] == "--";
  const auto job =
      words.begin() + static_cast<ptrdiff_t>(end) + (dashes ? 1 : 0);
  return {end, {job, words.end()}, !dashes};
}

}  // namespace tunerd::ctl
