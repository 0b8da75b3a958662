#include "host/paths.h"

#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "tests/host/machine.h"

// In place of the C library's, so that a folder named "nfs" seems mounted.
extern "C" int statfs(const char* file, struct statfs* buf) noexcept {
  const auto result = static_cast<int>(syscall(SYS_statfs, file, buf));
  if (result == 0 && absl::EndsWith(file, "/nfs")) buf->f_type = 0x6969;
  return result;
}

namespace tunerd {
namespace {

namespace fs = std::filesystem;
using ::absl::StatusCode;
using ::testing::HasSubstr;

class Paths : public testing::Test {
 protected:
  static std::string Text(const absl::StatusOr<std::string>& path) {
    return path.ok() ? *path : path.status().ToString();
  }

  TestMachine machine_;
  const std::string fallback_ =
      machine_ / absl::StrCat("tmp/tunerd-", geteuid());
};

TEST_F(Paths, TheSystemsAreFixed) {
  EXPECT_EQ(SystemDb(), machine_ / "var/lib/tunerd/cache.db");
  machine_.Set("TUNERD_SYSTEM_ROOT", std::nullopt);
  EXPECT_EQ(SystemSocket("GPU-a"), "/run/tunerd/GPU-a.sock");
  EXPECT_EQ(AdminSocket(SystemSocket("GPU-a")), "/run/tunerd/GPU-a.sock.admin");
  EXPECT_EQ(SystemDb(), "/var/lib/tunerd/cache.db");
}

TEST_F(Paths, TheUsersSocketIsInAPrivateFolder) {
  EXPECT_EQ(Text(UserSocket("GPU-a")), machine_ / "xdg/tunerd/GPU-a.sock");
  EXPECT_EQ(fs::status(machine_ / "xdg/tunerd").permissions(),
            fs::perms::owner_all);
}

TEST_F(Paths, AnUnusableRuntimeFolderGivesWayToOneInTmp) {
  machine_.Set("XDG_RUNTIME_DIR", std::nullopt);
  EXPECT_EQ(Text(UserRuntimeDir()), fallback_);
  for (const std::string& folder :
       {machine_ / "gone", std::string("."), machine_.Write("file", ""),
        machine_.MakeFolder(std::string(60, 'x'))}) {
    machine_.Set("XDG_RUNTIME_DIR", folder);
    EXPECT_EQ(Text(UserRuntimeDir()), fallback_) << folder;
  }
}

TEST_F(Paths, EachSlurmJobHasItsOwnFolder) {
  machine_.Set("SLURM_JOB_ID", "42");
  EXPECT_EQ(Text(UserRuntimeDir()), machine_ / "xdg/tunerd-job42");
  machine_.Set("XDG_RUNTIME_DIR", std::nullopt);
  EXPECT_EQ(Text(UserRuntimeDir()), fallback_ + "-job42");
  machine_.Set("SLURM_JOB_ID", "4/2");
  EXPECT_EQ(fs::path(Text(UserRuntimeDir())).parent_path(), machine_ / "tmp");
}

TEST_F(Paths, ARuntimeFolderThatOthersCouldWriteToIsRefused) {
  const std::string folder = machine_.MakeFolder("xdg/tunerd");
  fs::permissions(folder, fs::perms::all);
  EXPECT_THAT(UserRuntimeDir(), Fails(StatusCode::kPermissionDenied, folder));
  fs::remove(folder);
  fs::create_directory_symlink(machine_ / "home", folder);
  EXPECT_THAT(UserRuntimeDir(), Fails(StatusCode::kPermissionDenied, folder));
}

TEST_F(Paths, ARecordingHasOneSocketHoweverItIsNamed) {
  const std::string file = machine_.Write("a.replay", "");
  fs::create_symlink(file, machine_ / "link");
  ASSERT_OK_AND_ASSIGN(const std::string socket, UserSocket("replay:" + file));
  EXPECT_EQ(Text(UserSocket("replay:" + machine_ / "link")), socket);
  EXPECT_EQ(Text(UserSocket("replay:" + fs::relative(file).string())), socket);
  EXPECT_NE(Text(UserSocket("replay:" + machine_ / "b.replay")), socket);
}

TEST_F(Paths, ADeviceThatIsNoNameGetsNoSocket) {
  for (const char* device : {"", "replay:", "../x"}) {
    EXPECT_THAT(UserSocket(device),
                Fails(StatusCode::kInvalidArgument, "UUID"));
  }
}

TEST_F(Paths, TheUsersCacheFollowsXdg) {
  ASSERT_OK_AND_ASSIGN(UserDbChoice db, UserDb());
  EXPECT_EQ(db.path, machine_ / "home/.cache/tunerd/cache.db");
  EXPECT_EQ(db.notice, "");
  machine_.Set("XDG_CACHE_HOME", machine_ / "elsewhere");
  ASSERT_OK_AND_ASSIGN(db, UserDb());
  EXPECT_EQ(db.path, machine_ / "elsewhere/tunerd/cache.db");
}

TEST_F(Paths, AHomeThatCannotHoldTheCacheGivesWayToALocalDiskWithANotice) {
  machine_.Set("HOME", machine_.Write("not-a-folder", ""));
  ASSERT_OK_AND_ASSIGN(const UserDbChoice db, UserDb());
  EXPECT_EQ(db.path,
            machine_ / absl::StrCat("var/tmp/tunerd-", geteuid(), "/cache.db"));
  EXPECT_THAT(db.notice, HasSubstr("cannot be written"));
}

TEST_F(Paths, TheNoticeForANetworkHomeSaysWhereTheCacheIsAndHowToShareIt) {
  machine_.Set("HOME", machine_.MakeFolder("nfs"));
  ASSERT_OK_AND_ASSIGN(const UserDbChoice db, UserDb());
  EXPECT_THAT(db.notice, testing::AllOf(HasSubstr("network file system"),
                                        HasSubstr(machine_ / "var/tmp"),
                                        HasSubstr("TUNERD_REMOTE")));
}

TEST_F(Paths, AProgramIsSoughtBesideThisOneAndThenOnPath) {
  machine_.WriteScript("bin/host_test", "");
  EXPECT_EQ(Text(FindProgram("host_test")), fs::canonical("/proc/self/exe"));
  EXPECT_THAT(FindProgram("tunerd-other"),
              Fails(StatusCode::kNotFound, "tunerd-other"));
  const std::string other = machine_.WriteScript("bin/tunerd-other", "");
  EXPECT_EQ(Text(FindProgram("tunerd-other")), other);
}

}  // namespace
}  // namespace tunerd
