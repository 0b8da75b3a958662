#include "client/ctl/flags/flags.h"

#include <utility>

#include "CLI/CLI.hpp"

namespace tunerd::ctl {

Flags::Flags(CLI::App& app, std::string group)
    : app_(&app), group_(std::move(group)) {}

Flags Flags::Group(const std::string& title) const {
  return Flags(*app_, title);
}

void Flags::Switch(const std::string& name, bool& target,
                   const std::string& help) const {
  app_->add_flag(name, target, help)->group(group_);
}

void Flags::Value(const std::string& name, const std::string& value_name,
                  const std::string& help, Setter set) const {
  // The parser's own conversions would read "[3,3]" as two values.
  auto take = [name, set = std::move(set)](const CLI::results_t& values) {
    if (values.size() > 1) throw CLI::ValidationError(name, "is given twice");
    if (values.front().empty()) throw CLI::ValidationError(name, "is empty");
    const absl::Status status = set(values.front());
    if (status.ok()) return true;
    throw CLI::ValidationError(name, std::string(status.message()));
  };
  app_->add_option(name, CLI::callback_t(std::move(take)), help)
      ->type_name(value_name)
      ->take_all()
      ->group(group_);
}

void Flags::Text(const std::string& name, const std::string& value_name,
                 std::string& target, const std::string& help) const {
  Value(name, value_name, help, [&target](absl::string_view text) {
    target = std::string(text);
    return absl::OkStatus();
  });
}

}  // namespace tunerd::ctl
