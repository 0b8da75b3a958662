#include "dnn/library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <filesystem>

#include "tests/support/support.h"

namespace tunerd {
namespace {

// In a process of its own, since a library is never unloaded.
TEST(LibraryDeathTest, TheCompilerOfACuda12WheelIsFoundByItsName) {
  namespace fs = std::filesystem;
  const TempDir nvidia;
  fs::create_directories(nvidia / "cudnn/lib");
  fs::create_directories(nvidia / "cuda_nvrtc/lib");
  fs::copy_file(BuildPath("tests/dnn/mock/libnvrtc.so.12"),
                nvidia / "cuda_nvrtc/lib/libnvrtc.so.12");
  const auto finds_compiler = [&] {
    Cudnn::Load(nvidia / "cudnn/lib").IgnoreError();
    void* compiler = dlopen("libnvrtc.so.12", RTLD_LAZY);
    return compiler != nullptr && dlsym(compiler, "MockNvrtc") != nullptr;
  };
  EXPECT_EXIT(_exit(finds_compiler() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tunerd
