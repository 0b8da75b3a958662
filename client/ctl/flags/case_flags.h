// The flags that say which cases are meant: a problem list, or one shape.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "client/ctl/flags/flags.h"
#include "client/ctl/output/console.h"
#include "conv/list/columns.h"

namespace tunerd::ctl {

class CaseFlags {
 public:
  void Declare(const Flags& flags);

  // At least one case. Warnings go to `out`; a bad row is InvalidArgument, and
  // so is a list with more than `max_cases`.
  absl::StatusOr<std::vector<Case>> Load(
      Console& out, size_t max_cases = kMaxListCases) const;

  // Whether a list or a shape was named.
  bool given() const { return !file_.empty() || !shape_.empty(); }

  // The list's path; empty for a shape.
  const std::string& file() const { return file_; }

 private:
  absl::StatusOr<std::vector<Case>> LoadList(const ListDefaults& defaults,
                                             Console& out) const;

  std::string file_;
  RowText shape_;
  bool transposed_ = false;
  std::vector<v1::Pass> passes_ = ListDefaults().passes;
  std::optional<v1::Api> api_;
};

}  // namespace tunerd::ctl
