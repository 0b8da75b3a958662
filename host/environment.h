#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tunerd {

// An environment variable's value; empty if it is not set.
std::string EnvironmentValue(const char* name);

// The folders in a variable such as PATH. Empty parts, which would mean the
// working folder, are left out.
std::vector<std::string> EnvironmentFolders(const char* name);

// The absolute path of the first program of that name on PATH.
std::optional<std::string> FindOnPath(const std::string& name);

}  // namespace tunerd
