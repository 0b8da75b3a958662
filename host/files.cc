#include "host/files.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace tunerd {

bool PathExists(const std::string& path) {
  return access(path.c_str(), F_OK) == 0;
}

bool IsProgram(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(path, error) &&
         access(path.c_str(), X_OK) == 0;
}

std::string Absolute(const std::string& path) {
  std::error_code error;
  const std::string absolute = std::filesystem::absolute(path, error);
  return error ? path : absolute;
}

std::string Canonical(const std::string& path) {
  const std::string absolute = Absolute(path);
  std::error_code error;
  const std::string resolved =
      std::filesystem::weakly_canonical(absolute, error);
  return error ? absolute : resolved;
}

std::string ParentFolder(const std::string& path) {
  return std::filesystem::path(path).parent_path();
}

bool CanCreateIn(const std::string& folder) {
  std::filesystem::path nearest = Absolute(folder);
  while (nearest.has_relative_path() && !PathExists(nearest)) {
    nearest = nearest.parent_path();
  }
  return access((nearest / ".").c_str(), W_OK) == 0;
}

std::string ReadToEnd(int fd, off_t offset) {
  std::string bytes;
  std::array<char, 16384> block = {};
  while (true) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(fd, block.data(), block.size(), offset));
    if (count <= 0) return bytes;
    bytes.append(block.data(), count);
    offset += count;
  }
}

}  // namespace tunerd
