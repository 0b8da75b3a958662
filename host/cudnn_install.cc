#include "host/cudnn_install.h"

#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/shared_library.h"
#include "base/status.h"
#include "host/environment.h"
#include "host/files.h"
#include "host/subprocess.h"

namespace tunerd {
namespace {

constexpr char kCudnnFile[] = "/libcudnn.so.9";

constexpr char kGetCudnn[] =
    "install cuDNN 9 (https://developer.nvidia.com/cudnn), activate a Python "
    "environment that has PyTorch, or name the folder that holds it";

// Prints the folders in which PyTorch's wheels and conda's packages keep cuDNN,
// in the order of PyTorch's run path. A zero byte precedes each folder, to
// separate it from anything that a Python start-up hook prints. The working
// folder is not searched.
constexpr char kPythonProbe[] = R"(
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, os
def homes(package):
    spec = importlib.util.find_spec(package)
    return list(spec and spec.submodule_search_locations or [])
folders = []
for torch in homes("torch"):
    folders += [os.path.dirname(torch) + "/nvidia/cudnn/lib", torch + "/lib"]
folders += [nvidia + "/cudnn/lib" for nvidia in homes("nvidia")]
folders += [sys.prefix + "/lib"]
sys.stdout.flush()
os.write(1, b"".join(b"\0" + os.fsencode(f) for f in folders + [""]))
)";

std::optional<std::string> FirstWithCudnn(
    const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    if (!folder.empty() && PathExists(folder + kCudnnFile)) {
      return Canonical(folder);
    }
  }
  return std::nullopt;
}

// Empty if the program fails, since there are other places to look.
std::string OutputOf(std::vector<std::string> argv) {
  const absl::StatusOr<ProcessOutput> output = RunAndCapture(
      {.argv = std::move(argv), .environment = {{"LD_PRELOAD", std::nullopt}}},
      absl::Seconds(20));
  return output.ok() && output->exit.ok() ? output->out : "";
}

// From lines such as "libcudnn.so.9 (libc6,x86-64) => /lib/libcudnn.so.9".
std::vector<std::string> LoaderCacheFolders() {
  std::vector<std::string> folders;
  const std::string listing =
      OutputOf({FindOnPath("ldconfig").value_or("/sbin/ldconfig"), "-p"});
  for (const absl::string_view line : absl::StrSplit(listing, '\n')) {
    const std::pair<std::string, std::string> entry =
        absl::StrSplit(line, absl::MaxSplits(" => ", 1));
    if (absl::EndsWith(entry.second, kCudnnFile)) {
      folders.push_back(ParentFolder(entry.second));
    }
  }
  return folders;
}

std::string ActivePython() {
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const std::string prefix = EnvironmentValue(variable);
    std::string python = prefix + "/bin/python3";
    if (!prefix.empty() && IsProgram(python)) return python;
  }
  return "python3";
}

std::vector<std::string> PythonFolders() {
  const std::string output = OutputOf({ActivePython(), "-c", kPythonProbe});
  std::vector<std::string> folders = absl::StrSplit(output, '\0');
  if (!folders.empty()) folders.erase(folders.begin());
  return folders;
}

absl::StatusOr<v1::CudnnVersion> AskCudnn(const std::string& dir) {
  // libcudnn.so.9 would pass these calls on to whichever libcudnn_graph.so.9
  // the loader finds by name, which LD_LIBRARY_PATH can make another release's.
  ASSIGN_OR_RETURN(const SharedLibrary graph,
                   SharedLibrary::Open(dir + "/libcudnn_graph.so.9"));
  size_t (*get_version)() = nullptr;
  size_t (*get_cudart_version)() = nullptr;
  RETURN_IF_ERROR(graph.Bind("cudnnGetVersion", get_version));
  RETURN_IF_ERROR(graph.Bind("cudnnGetCudartVersion", get_cudart_version));
  v1::CudnnVersion version;
  version.set_version(static_cast<int32_t>(get_version()));
  version.set_cuda_major(static_cast<int32_t>(get_cudart_version() / 1000));
  return version;
}

}  // namespace

absl::StatusOr<std::string> ResolveCudnnDir(const std::string& path) {
  if (path.empty())
    return absl::NotFoundError("the cuDNN folder's name is empty");
  if (auto dir = FirstWithCudnn({path, path + "/lib", path + "/lib64"})) {
    return *dir;
  }
  return absl::NotFoundError(
      absl::StrCat("there is no libcudnn.so.9 in ", path,
                   " or its lib/ or lib64/; name the folder that holds it"));
}

absl::StatusOr<std::string> FindSystemCudnn() {
  if (auto dir = FirstWithCudnn(EnvironmentFolders("LD_LIBRARY_PATH"))) {
    return *dir;
  }
  if (auto dir = FirstWithCudnn(LoaderCacheFolders())) return *dir;
  return absl::NotFoundError(
      absl::StrCat("there is no libcudnn.so.9 on LD_LIBRARY_PATH or in the "
                   "system's folders; ",
                   kGetCudnn));
}

absl::StatusOr<std::string> FindUserCudnn() {
  if (auto dir = FirstWithCudnn(PythonFolders())) return *dir;
  if (absl::StatusOr<std::string> dir = FindSystemCudnn(); dir.ok()) return dir;
  return absl::NotFoundError(absl::StrCat(
      "there is no libcudnn.so.9 in the active Python environment, "
      "on LD_LIBRARY_PATH or in the system's folders; ",
      kGetCudnn));
}

absl::StatusOr<v1::CudnnVersion> ReadCudnnVersion(const std::string& dir) {
  absl::StatusOr<v1::CudnnVersion> version = AskCudnn(Absolute(dir));
  if (version.ok()) return version;
  return absl::NotFoundError(
      absl::StrCat("the cuDNN in ", dir, " cannot be loaded (",
                   version.status().message(), "); install it again"));
}

}  // namespace tunerd
