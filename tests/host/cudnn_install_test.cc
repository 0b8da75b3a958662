#include "host/cudnn_install.h"

#include <filesystem>

#include "host/environment.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

using ::absl::StatusCode;

// A machine whose loader knows no cuDNN, and whose Python has no packages but
// those on PYTHONPATH.
class CudnnInstall : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(python_.has_value());
    machine_.WriteScript("bin/ldconfig", "");
    InstallPython("bin/python3", "site");
  }

  void InstallPython(const std::string& name, const std::string& packages) {
    machine_.WriteScript(
        name, absl::StrCat("PYTHONPATH='", machine_ / packages, "' exec ",
                           python_.value_or(""), " -S \"$@\""));
  }

  void InstallTorch(const std::string& packages) {
    machine_.MakeFolder(packages + "/torch");
    machine_.Write(packages + "/torch/__init__.py", "raise SystemExit(1)");
  }

  static std::string Found(const absl::StatusOr<std::string>& dir) {
    return dir.ok() ? *dir : dir.status().ToString();
  }

  TestMachine machine_;
  const std::optional<std::string> python_ = FindOnPath("python3");
};

TEST_F(CudnnInstall, IsNamedByItsFolderOrItsPrefix) {
  const std::string lib = machine_.InstallCudnn("a/lib");
  const std::string lib64 = machine_.InstallCudnn("b/lib64");
  std::filesystem::create_directory_symlink(lib, machine_ / "link");
  EXPECT_EQ(Found(ResolveCudnnDir(lib + "/")), lib);
  EXPECT_EQ(Found(ResolveCudnnDir(machine_ / "a")), lib);
  EXPECT_EQ(Found(ResolveCudnnDir(machine_ / "b")), lib64);
  EXPECT_EQ(Found(ResolveCudnnDir(machine_ / "link")), lib);
  EXPECT_THAT(ResolveCudnnDir(machine_.path()),
              Fails(StatusCode::kNotFound, machine_.path()));
  EXPECT_THAT(ResolveCudnnDir(""), Fails(StatusCode::kNotFound, "empty"));
}

TEST_F(CudnnInstall, TheSystemsIsOnTheLibraryPathOrElseInTheLoadersCache) {
  const std::string cached = machine_.InstallCudnn("with space");
  machine_.WriteScript("bin/ldconfig",
                       absl::StrCat("echo '\tlibcudnn.so.9 (libc6,x86-64) => ",
                                    cached, "/libcudnn.so.9'"));
  EXPECT_EQ(Found(FindSystemCudnn()), cached);
  const std::string first = machine_.InstallCudnn("first");
  machine_.Set("LD_LIBRARY_PATH", absl::StrCat(machine_.path(), "::", first));
  EXPECT_EQ(Found(FindSystemCudnn()), first);
}

TEST_F(CudnnInstall, ItsAbsenceComesWithTheFix) {
  EXPECT_THAT(FindSystemCudnn(),
              Fails(StatusCode::kNotFound, "install cuDNN 9"));
  EXPECT_THAT(FindUserCudnn(), Fails(StatusCode::kNotFound, "install cuDNN 9"));
}

TEST_F(CudnnInstall, TheUsersIsPyTorchsWhichIsNotImported) {
  machine_.Set("LD_LIBRARY_PATH", machine_.InstallCudnn("system"));
  InstallTorch("site");
  const std::string inside = machine_.InstallCudnn("site/torch/lib");
  EXPECT_EQ(Found(FindUserCudnn()), inside);
  const std::string wheel = machine_.InstallCudnn("site/nvidia/cudnn/lib");
  EXPECT_EQ(Found(FindUserCudnn()), wheel);
}

TEST_F(CudnnInstall, AVirtualEnvironmentGoesBeforeCondaAndCondaBeforePath) {
  machine_.InstallCudnn("site/nvidia/cudnn/lib");
  for (const std::string variable : {"CONDA_PREFIX", "VIRTUAL_ENV"}) {
    InstallPython(variable + "/bin/python3", variable);
    const std::string wheel =
        machine_.InstallCudnn(variable + "/nvidia/cudnn/lib");
    machine_.Set(variable, machine_ / variable);
    EXPECT_EQ(Found(FindUserCudnn()), wheel);
  }
}

TEST_F(CudnnInstall, APythonThatChattersAtStartDoesNoHarm) {
  InstallPython("quiet", "site");
  machine_.WriteScript("bin/python3",
                       "echo welcome; " + machine_ / "quiet \"$@\"; echo bye");
  const std::string wheel = machine_.InstallCudnn("site/nvidia/cudnn/lib");
  EXPECT_EQ(Found(FindUserCudnn()), wheel);
}

TEST_F(CudnnInstall, WithoutAWorkingPythonTheUsersIsTheSystems) {
  machine_.WriteScript("bin/python3", "exit 1");
  const std::string system = machine_.InstallCudnn("system");
  machine_.Set("LD_LIBRARY_PATH", system);
  EXPECT_EQ(Found(FindUserCudnn()), system);
}

TEST_F(CudnnInstall, TheVersionIsThatOfTheNamedFolderWhateverElseIsLoaded) {
  ASSERT_OK(ReadCudnnVersion(machine_.InstallCudnn("other", 91900, 13000)));
  ASSERT_OK_AND_ASSIGN(
      const v1::CudnnVersion version,
      ReadCudnnVersion(machine_.InstallCudnn("named", 91402, 12080)));
  EXPECT_THAT(
      version,
      EqualsProto(Parse<v1::CudnnVersion>("version: 91402 cuda_major: 12")));
}

TEST_F(CudnnInstall, ABrokenOneSaysWhy) {
  const std::string dir = machine_.InstallCudnn("broken");
  machine_.Write("broken/libcudnn_graph.so.9", "");
  EXPECT_THAT(ReadCudnnVersion(dir),
              Fails(StatusCode::kNotFound, "file too short"));
}

}  // namespace
}  // namespace tunerd
