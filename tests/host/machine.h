#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "tests/support/support.h"

namespace tunerd {

// A machine to look at, made of a temporary folder and of environment variables
// that last as long as this does. Create it before the test starts threads.
//
// At first it has a mock driver (see mock_nvml.cc) that shows no GPU, and none
// of the user's settings; tunerd's folders, PATH's first entry bin/ and HOME
// are all inside it.
class TestMachine : public TempDir {
 public:
  TestMachine();
  TestMachine(const TestMachine&) = delete;
  TestMachine& operator=(const TestMachine&) = delete;
  ~TestMachine();

  void Set(const std::string& name, const std::optional<std::string>& value);

  // Each of these creates what is missing above `name`, and returns its path.
  std::string MakeFolder(const std::string& name) const;
  std::string WriteScript(const std::string& name,
                          const std::string& commands) const;
  std::string InstallCudnn(const std::string& name, int version = 91900,
                           int cuda_version = 13000) const;

 private:
  std::map<std::string, std::optional<std::string>> original_;
};

// The folder that holds the mock libnvidia-ml.so.1.
std::string MockNvmlFolder();

std::string FileBytes(const std::string& path);

// For what gives no other sign: polls for up to a minute.
bool BecomesTrue(absl::FunctionRef<bool()> condition);

// False for a zombie too.
bool IsRunning(pid_t pid);

}  // namespace tunerd
