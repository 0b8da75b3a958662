#include "host/environment.h"

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "host/files.h"

namespace tunerd {

std::string EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::vector<std::string> EnvironmentFolders(const char* name) {
  return absl::StrSplit(EnvironmentValue(name), ':', absl::SkipEmpty());
}

std::optional<std::string> FindOnPath(const std::string& name) {
  std::vector<std::string> folders = EnvironmentFolders("PATH");
  if (folders.empty()) folders = {"/usr/bin", "/bin"};
  for (const std::string& folder : folders) {
    const std::string path = absl::StrCat(folder, "/", name);
    if (IsProgram(path)) return Absolute(path);
  }
  return std::nullopt;
}

}  // namespace tunerd
