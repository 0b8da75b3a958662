#include "client/ctl/run/environment.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/job/variables.h"
#include "conv/export.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/gpus.h"
#include "host/paths.h"
#include "host/user_daemon.h"

namespace tunerd::ctl {
namespace {

constexpr char kPreloadName[] = "libtunerd_preload.so";

// LD_PRELOAD has no way to quote its separators, or what the loader expands.
bool FitsPreloadList(const std::string& path) {
  return path.find_first_of(" :$") == path.npos;
}

// A build folder, a bundle and a wheel keep the library in ../lib. An
// installation may use another folder.
absl::StatusOr<std::string> FindPreloadFolder() {
  const std::string bin = ParentFolder(Canonical("/proc/self/exe"));
  for (const char* relative : {"/../lib", "/" TUNERD_LIB_FROM_BIN}) {
    std::string folder = Canonical(bin + relative);
    if (PathExists(folder + "/" + kPreloadName)) return folder;
  }
  return absl::NotFoundError(
      absl::StrCat(kPreloadName, " is not in ", Canonical(bin + "/../lib"),
                   " (it is built only where CUDA and cuDNN are found)"));
}

// Returns a link to `folder` whose path LD_PRELOAD can hold. It links the whole
// folder, because the shim looks for the client library beside itself. The link
// is never removed, since processes may outlive the job.
absl::StatusOr<std::string> PlainLinkTo(const std::string& folder) {
  ASSIGN_OR_RETURN(const std::string runtime, UserRuntimeDir());
  std::string link = absl::StrFormat("%s/lib-%016x", runtime,
                                     std::hash<std::string>()(folder));
  if (!FitsPreloadList(link)) {
    return absl::FailedPreconditionError(
        absl::StrCat("LD_PRELOAD cannot hold a space, colon or $, as both ",
                     folder, " and ", runtime, " do"));
  }
  if (symlink(folder.c_str(), link.c_str()) != 0 && errno != EEXIST) {
    return absl::ErrnoToStatus(errno, "cannot create " + link);
  }
  return link;
}

// An empty value removes the variable.
void SetVariable(const std::string& name, const std::string& value) {
  if (value.empty()) {
    unsetenv(name.c_str());
  } else {
    setenv(name.c_str(), value.c_str(), 1);
  }
}

void SetDefault(const char* name, const std::string& value) {
  if (EnvironmentValue(name).empty()) SetVariable(name, value);
}

void ExportForAnyJob(const VariableValues& flags, const std::string& preload,
                     const JobFolder& folder) {
  for (const auto& [name, value] : flags) {
    if (!value.empty()) SetVariable(name, value);
  }
  SetVariable("LD_PRELOAD", preload);
  SetVariable(kJobDirVariable, folder.path());
}

}  // namespace

void ExportJobEnvironment(const VariableValues& flags,
                          const std::string& preload, const std::string& socket,
                          const JobFolder& folder) {
  ExportForAnyJob(flags, preload, folder);
  SetVariable(kSocketVariable, socket);
  SetVariable(kAutostartVariable, socket.empty() ? "1" : "0");
  SetDefault(kOnMissVariable, "wait");
  SetDefault(kMaxWaitVariable,
             absl::StrCat(absl::ToDoubleSeconds(ClientSettings().max_wait)));
}

void ExportFrozenJobEnvironment(const VariableValues& flags,
                                const std::string& preload,
                                const std::string& export_file,
                                const JobFolder& folder) {
  ExportForAnyJob(flags, preload, folder);
  SetVariable(kFrozenVariable, export_file);
}

JobFolder::~JobFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

absl::Status JobFolder::Create() {
  ASSIGN_OR_RETURN(const std::string runtime, UserRuntimeDir());
  std::string path = runtime + "/job-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot create a folder in " + runtime);
  }
  path_ = path;
  return absl::OkStatus();
}

absl::StatusOr<std::string> PreloadList() {
  ASSIGN_OR_RETURN(std::string folder, FindPreloadFolder());
  if (!FitsPreloadList(folder)) {
    ASSIGN_OR_RETURN(folder, PlainLinkTo(folder));
  }
  std::vector<std::string> list = absl::StrSplit(
      EnvironmentValue("LD_PRELOAD"), absl::ByAnyChar(" :"), absl::SkipEmpty());
  const auto name = [](const std::string& path) {
    return path.substr(path.rfind('/') + 1);
  };
  std::erase_if(list, [&](const std::string& path) {
    return name(path) == kPreloadName;
  });
  const auto cudnn = std::ranges::find_if(list, [&](const std::string& path) {
    return absl::StartsWith(name(path), "libcudnn");
  });
  list.insert(cudnn, absl::StrCat(folder, "/", kPreloadName));
  return absl::StrJoin(list, ":");
}

absl::StatusOr<size_t> CopyExport(const std::string& from,
                                  const std::string& to) {
  std::ofstream copy(to);
  size_t answers = 0;
  RETURN_IF_ERROR(
      ReadFrozenFile(from, [&](const v1::ExportLine& line) -> absl::Status {
        ASSIGN_OR_RETURN(const std::string text, FormatExportLine(line));
        copy << text;
        if (line.has_entry() || line.has_pin()) ++answers;
        return absl::OkStatus();
      }));
  copy.close();
  if (copy) return answers;
  return absl::ErrnoToStatus(errno, "cannot write " + to);
}

absl::StatusOr<std::string> JobSocket(const Globals& globals,
                                      absl::Duration start_limit) {
  if (!globals.device.empty()) {
    return absl::InvalidArgumentError(
        "a job chooses its own GPUs, so run takes no --device; set "
        "CUDA_VISIBLE_DEVICES");
  }
  // The job may change its working folder.
  if (!globals.socket.empty()) return Absolute(globals.socket);
  if (!globals.system && !globals.user) return "";

  ASSIGN_OR_RETURN(const Gpu gpu, FindVisibleGpu("0"));
  if (FindVisibleGpu("1").ok()) {
    return absl::InvalidArgumentError(
        "with run, --system and --user name the daemon of one GPU; leave them "
        "out, or leave one GPU in CUDA_VISIBLE_DEVICES");
  }
  if (globals.system) return SystemSocket(gpu.uuid);
  return EnsureUserDaemon(gpu.uuid, "", start_limit);
}

}  // namespace tunerd::ctl
