#include "client/ctl/flags/case_flags.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/unique_fd.h"
#include "client/ctl/output/results.h"
#include "conv/list/problem_list.h"
#include "conv/list/values.h"

namespace tunerd::ctl {
namespace {

std::string FlagName(absl::string_view column) {
  return "--" + absl::StrReplaceAll(column, {{"_", "-"}});
}

// The file may be a pipe, and "-" is standard input. Reading stops just past
// the size that ParseProblemList refuses, because /dev/zero has no end.
absl::StatusOr<std::string> ReadListFile(const std::string& path) {
  const UniqueFd fd(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  char block[1 << 16];
  while (fd.valid()) {
    const ssize_t size = read(fd.get(), block, sizeof block);
    if (size == 0) return bytes;
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) break;
    bytes.append(block, size);
    if (bytes.size() > kMaxListBytes) return bytes;
  }
  return absl::InvalidArgumentError(std::generic_category().message(errno));
}

absl::StatusOr<std::vector<Case>> LoadShape(const RowText& shape,
                                            const ListDefaults& defaults) {
  absl::StatusOr<std::vector<Case>> cases = ParseRow(shape, defaults);
  if (cases.ok()) return cases;
  const std::pair<absl::string_view, absl::string_view> fault =
      absl::StrSplit(cases.status().message(), absl::MaxSplits(": ", 1));
  return Annotate(absl::InvalidArgumentError(fault.second),
                  FlagName(fault.first));
}

}  // namespace

void CaseFlags::Declare(const Flags& flags) {
  flags.Text("FILE", "", file_, "A problem list in CSV; - is standard input");
  flags.Parsed("--pass", "PASSES", passes_, ParsePasses,
               "Some of fwd,dgrad,wgrad. Default: all");
  flags.Parsed("--api", "API", api_, ParseApi,
               "graph or legacy. Default: the row's, else graph");
  const Flags shape = flags.Group("One shape, in place of FILE");
  for (const Column& column : Columns()) {
    const std::string name = column.name;
    if (name == "pass" || name == "api" || name == "count") continue;
    if (name == "transposed") {
      shape.Switch(FlagName(name), transposed_, column.help);
      continue;
    }
    shape.Value(FlagName(name), "", column.help,
                [this, name](absl::string_view text) {
                  shape_[name] = std::string(text);
                  return absl::OkStatus();
                });
  }
}

absl::StatusOr<std::vector<Case>> CaseFlags::Load(Console& out,
                                                  size_t max_cases) const {
  RowText shape = shape_;
  if (transposed_) shape["transposed"] = "true";
  if (file_.empty() && shape.empty()) {
    return absl::InvalidArgumentError(
        "name a problem list, or give a shape such as --dtype f16 --input "
        "32x64x56x56 --out-channels 64 --kernel 3");
  }
  const ListDefaults defaults = {.api = api_.value_or(v1::API_GRAPH),
                                 .passes = passes_,
                                 .force_api = api_.has_value(),
                                 .other_columns = AnswerFields(),
                                 .max_cases = max_cases};
  if (file_.empty()) return LoadShape(shape, defaults);
  if (!shape.empty()) {
    const std::string column =
        std::ranges::min_element(shape, {}, &RowText::value_type::first)->first;
    return absl::InvalidArgumentError(absl::StrCat(
        FlagName(column), " describes one shape; in a list, use the column ",
        column));
  }
  absl::StatusOr<std::vector<Case>> cases = LoadList(defaults, out);
  if (!cases.ok()) return Annotate(cases.status(), file_);
  return cases;
}

absl::StatusOr<std::vector<Case>> CaseFlags::LoadList(
    const ListDefaults& defaults, Console& out) const {
  ASSIGN_OR_RETURN(const std::string bytes, ReadListFile(file_));
  ASSIGN_OR_RETURN(ProblemList list, ParseProblemList(bytes, defaults));
  for (const std::string& warning : list.warnings) {
    out.Note(absl::StrCat("warning: ", file_, ": ", warning));
  }
  if (list.cases.empty()) {
    return absl::InvalidArgumentError(
        passes_ == ListDefaults().passes
            ? "has no row below its header"
            : "has no row with a pass that --pass names");
  }
  return std::move(list.cases);
}

}  // namespace tunerd::ctl
