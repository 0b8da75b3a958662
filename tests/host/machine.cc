#include "tests/host/machine.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "host/files.h"

namespace tunerd {
namespace {

void PutVariable(const std::string& name,
                 const std::optional<std::string>& value) {
  if (value) {
    setenv(name.c_str(), value->c_str(), /*replace=*/1);
  } else {
    unsetenv(name.c_str());
  }
}

}  // namespace

TestMachine::TestMachine() {
  for (const char* name :
       {"CONDA_PREFIX", "CUDA_VISIBLE_DEVICES", "PYTHONPATH", "SLURM_JOB_ID",
        "TUNERD_DB", "TUNERD_SOCKET", "VIRTUAL_ENV", "XDG_CACHE_HOME"}) {
    Set(name, std::nullopt);
  }
  Set("HOME", MakeFolder("home"));
  Set("LD_LIBRARY_PATH", MockNvmlFolder());
  Set("PATH", MakeFolder("bin") + ":/usr/bin:/bin");
  Set("TUNERD_SYSTEM_ROOT", path());
  Set("XDG_RUNTIME_DIR", MakeFolder("xdg"));
}

TestMachine::~TestMachine() {
  for (const auto& [name, value] : original_) PutVariable(name, value);
}

void TestMachine::Set(const std::string& name,
                      const std::optional<std::string>& value) {
  const char* old = std::getenv(name.c_str());
  original_.emplace(
      name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
  PutVariable(name, value);
}

std::string TestMachine::MakeFolder(const std::string& name) const {
  std::filesystem::create_directories(*this / name);
  return *this / name;
}

std::string TestMachine::WriteScript(const std::string& name,
                                     const std::string& commands) const {
  MakeFolder(ParentFolder(name));
  std::string script = Write(name, "#!/bin/sh\n" + commands + "\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  return script;
}

std::string TestMachine::InstallCudnn(const std::string& name, int version,
                                      int cuda_version) const {
  std::string folder = MakeFolder(name);
  Write(name + "/libcudnn.so.9", "");
  Write(name + "/versions", absl::StrCat(version, " ", cuda_version));
  std::filesystem::copy_file(
      BuildPath("tests/host/mock/cudnn_graph/libcudnn_graph.so.9"),
      folder + "/libcudnn_graph.so.9");
  return folder;
}

std::string MockNvmlFolder() { return BuildPath("tests/host/mock/nvidia-ml"); }

std::string FileBytes(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

bool BecomesTrue(absl::FunctionRef<bool()> condition) {
  const absl::Time deadline = Clock::Steady().Now() + absl::Minutes(1);
  while (!condition()) {
    if (Clock::Steady().Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(2));
  }
  return true;
}

bool IsRunning(pid_t pid) {
  const std::string stat = FileBytes(absl::StrCat("/proc/", pid, "/stat"));
  return !stat.empty() && !absl::StrContains(stat, ") Z ");
}

}  // namespace tunerd
