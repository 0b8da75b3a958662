#include "client/job/settings.h"

#include <atomic>
#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "client/job/messages.h"
#include "client/job/switches.h"
#include "host/environment.h"

namespace tunerd {
namespace {

// A variable, and what its value must be.
struct Variable {
  const char* name;
  const char* expected;
  std::atomic<bool> warned = false;

  void Reject(const ClientSettings& settings) {
    if (warned.exchange(true)) return;
    const std::string text =
        absl::StrCat("ignoring ", name, "=", Quoted(EnvironmentValue(name)),
                     ": it must be ", expected);
    WarnOnceInJob(settings.job_dir.c_str(), name, text.c_str());
  }
};

bool IsOn(Variable& variable, const ClientSettings& settings) {
  const Switch value = ReadSwitch(variable.name);
  if (value == Switch::kInvalid) variable.Reject(settings);
  return value == Switch::kOn;
}

void ReadOnMiss(ClientSettings& settings) {
  static Variable variable = {"TUNERD_ON_MISS", "wait, background or skip"};
  const std::string value = EnvironmentValue(variable.name);
  if (value == "skip") {
    settings.on_miss = v1::ON_MISS_SKIP;
  } else if (value == "background") {
    settings.on_miss = v1::ON_MISS_BACKGROUND;
  } else if (value != "wait" && !value.empty()) {
    variable.Reject(settings);
  }
}

void ReadMaxWait(ClientSettings& settings) {
  static Variable variable = {"TUNERD_MAX_WAIT", "a number of seconds"};
  const std::string value = EnvironmentValue(variable.name);
  if (double seconds = 0; absl::SimpleAtod(value, &seconds) &&
                          std::isfinite(seconds) && seconds >= 0) {
    settings.max_wait = absl::Seconds(seconds);
  } else if (!value.empty()) {
    variable.Reject(settings);
  }
}

}  // namespace

ClientSettings ReadClientSettings() {
  static Variable disable = {"TUNERD_DISABLE", "0 or 1"};
  static Variable log = {"TUNERD_LOG", "0 or 1"};
  static Variable autostart = {"TUNERD_AUTOSTART", "0 or 1"};
  ClientSettings settings;
  settings.job_dir = EnvironmentValue("TUNERD_JOB_DIR");
  settings.socket = EnvironmentValue("TUNERD_SOCKET");
  settings.frozen = EnvironmentValue("TUNERD_FROZEN");
  settings.disabled = IsOn(disable, settings);
  settings.log = IsOn(log, settings);
  settings.autostart = IsOn(autostart, settings);
  ReadOnMiss(settings);
  ReadMaxWait(settings);
  return settings;
}

}  // namespace tunerd
