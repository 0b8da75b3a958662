#include "client/job/settings.h"

#include <cmath>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/text.h"
#include "base/units.h"
#include "client/job/messages.h"
#include "client/job/variables.h"

namespace tunerd {
namespace {

absl::StatusOr<bool> ParseBool(const std::string& text) {
  const Switch value = ParseSwitch(text.c_str());
  if (value == Switch::kInvalid) return absl::InvalidArgumentError("0 or 1");
  return value == Switch::kOn;
}

absl::StatusOr<std::string> ParsePath(const std::string& text) { return text; }

// A process may create many clients, and need not have a job folder.
bool IsFirstWarningInProcess(const std::string& variable) {
  static auto& mutex = *new absl::Mutex;
  static auto& warned = *new std::set<std::string>;
  const absl::MutexLock lock(&mutex);
  return warned.insert(variable).second;
}

}  // namespace

absl::StatusOr<v1::OnMiss> ParseOnMiss(absl::string_view text) {
  if (text == "wait") return v1::ON_MISS_WAIT;
  if (text == "background") return v1::ON_MISS_BACKGROUND;
  if (text == "skip") return v1::ON_MISS_SKIP;
  return absl::InvalidArgumentError("wait, background or skip");
}

absl::StatusOr<absl::Duration> ParseMaxWait(absl::string_view text) {
  if (double seconds = 0; absl::SimpleAtod(text, &seconds) &&
                          std::isfinite(seconds) && seconds >= 0) {
    return absl::Seconds(seconds);
  }
  return absl::InvalidArgumentError("a number of seconds, 0 or more");
}

absl::StatusOr<uint64_t> ParseMaxWorkspace(absl::string_view text) {
  if (const absl::StatusOr<uint64_t> bytes = ParseBytes(text); bytes.ok()) {
    return *bytes;
  }
  return absl::InvalidArgumentError("a size, such as 256MiB");
}

ParsedSettings ParseClientSettings(const VariableValues& overrides) {
  ParsedSettings parsed;
  const auto read = [&](const char* name, auto parse, auto& setting) {
    std::string text = overrides.contains(name) ? overrides.at(name) : "";
    if (text.empty()) text = ReadVariable(name);
    if (text.empty()) return;
    if (const auto value = parse(text); value.ok()) {
      setting = *value;
    } else {
      parsed.warnings[name] =
          absl::StrCat("ignoring ", name, "=", Quoted(text), ": it must be ",
                       value.status().message());
    }
  };
  ClientSettings& settings = parsed.settings;
  read(kAutostartVariable, ParseBool, settings.autostart);
  read(kDisableVariable, ParseBool, settings.disabled);
  read(kExactSizesVariable, ParseBool, settings.exact_sizes);
  read(kFrozenVariable, ParsePath, settings.frozen);
  read(kJobDirVariable, ParsePath, settings.job_dir);
  read(kLogVariable, ParseBool, settings.log);
  read(kMaxWaitVariable, ParseMaxWait, settings.max_wait);
  read(kMaxWorkspaceVariable, ParseMaxWorkspace, settings.max_workspace);
  read(kNoRewritesVariable, ParseBool, settings.no_rewrites);
  read(kOnMissVariable, ParseOnMiss, settings.on_miss);
  read(kSocketVariable, ParsePath, settings.socket);
  read(kStrictVariable, ParseBool, settings.strict);
  if (settings.frozen.empty()) settings.strict = false;
  // A nearest size was not verified, and so is no better than a miss here.
  if (settings.strict) settings.exact_sizes = true;
  return parsed;
}

ClientSettings ReadClientSettings() {
  const ParsedSettings parsed = ParseClientSettings();
  for (const auto& [name, warning] : parsed.warnings) {
    if (!IsFirstWarningInProcess(name)) continue;
    WarnOnceInJob(parsed.settings.job_dir.c_str(), name.c_str(),
                  warning.c_str());
  }
  return parsed.settings;
}

}  // namespace tunerd
