// The layout of --help for tunerd and tunerctl.
#pragma once

#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace tunerd {

// Lays out flags in the GNU style, which help2man turns into manual pages:
//
//   --warmup N     Discarded runs. Default: 1.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_name(const CLI::Option* option,
                               bool is_positional) const override {
    return absl::StrReplaceAll(
        CLI::Formatter::make_option_name(option, is_positional), {{",", ", "}});
  }

  // help2man needs two spaces between a flag and its description.
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_items_expected_max() == 0) return "  ";
    return absl::StrCat(" ", option->get_type_name(), "  ");
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    std::string more;
    if (!option->get_default_str().empty()) {
      absl::StrAppend(&more, " Default: ", option->get_default_str(), ".");
    }
    if (!option->get_envname().empty()) {
      absl::StrAppend(&more, " Also ", option->get_envname(), ".");
    }
    for (const CLI::Option* other : option->get_excludes()) {
      absl::StrAppend(&more, " Not with ", other->get_name(), ".");
    }
    return absl::StrCat(option->get_description(), more.empty() ? "" : ".",
                        more);
  }
};

}  // namespace tunerd
