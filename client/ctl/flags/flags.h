// How a command declares its flags.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "base/status.h"

namespace CLI {
class App;
}  // namespace CLI

namespace tunerd::ctl {

// Wraps CLI11, so that commands need not include its large headers. Each
// `target` must outlive the parsing.
class Flags {
 public:
  using Setter = std::function<absl::Status(absl::string_view)>;

  explicit Flags(CLI::App& app, std::string group = "Options");

  // For flags that --help lists under `title`.
  Flags Group(const std::string& title) const;

  void Switch(const std::string& name, bool& target,
              const std::string& help) const;

  // A name without dashes is an operand. An empty value is refused: it is
  // usually a shell variable that was not set.
  void Value(const std::string& name, const std::string& value_name,
             const std::string& help, Setter set) const;

  void Text(const std::string& name, const std::string& value_name,
            std::string& target, const std::string& help) const;

  // `parse` returns a StatusOr of what `target` holds.
  template <typename Target, typename Parse>
  void Parsed(const std::string& name, const std::string& value_name,
              Target& target, Parse parse, const std::string& help) const {
    Value(name, value_name, help, [&target, parse](absl::string_view text) {
      ASSIGN_OR_RETURN(target, parse(text));
      return absl::OkStatus();
    });
  }

 private:
  CLI::App* app_;
  std::string group_;
};

}  // namespace tunerd::ctl
