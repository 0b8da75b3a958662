// The shim's dlsym, under the program in lookups/.
#include <dlfcn.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "dnn/library.h"
#include "tests/client/preload/fixture.h"

namespace tunerd {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::SizeIs;
using ::testing::StartsWith;

class Lookups : public testing::Test {
 protected:
  static std::string Output(const std::vector<std::string>& argv,
                            const std::string& preload) {
    const ProcessSpec spec = {
        .argv = argv,
        .environment = {
            {"LD_PRELOAD", preload},
            {"ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0"}}};
    const ProcessOutput output = RunAndCapture(spec, kPatience).value();
    EXPECT_TRUE(output.exit.ok()) << output.exit.Describe() << output.err;
    return output.out + output.err;
  }

  static std::string Library(const std::string& name) {
    return BuildPath(absl::StrCat("tests/client/lookups/lib", name, ".so"));
  }

  Words Results(const std::string& preload) const {
    return Words(Output(lookups_, preload));
  }

  const std::string shim_ = BuildPath("lib/libtunerd_preload.so");
  std::vector<std::string> lookups_ = {BuildPath("tests/bin/lookups"),
                                       Library("lookups_plugin")};
};

TEST_F(Lookups, GiveTheSameResultsAndErrorsWithTheShim) {
  const Words alone = Results("");
  EXPECT_THAT(alone, IsSupersetOf(Words(
                         "chain=main,inner, early=1 finds_itself=1 "
                         "next=libc.so.6 default=lookups "
                         "out_of_scope=not-in-lookups empty=not-in-lookups "
                         "namesake=liblookups_plugin.so "
                         "no_namesake=not-in-liblookups_plugin.so")));
  EXPECT_EQ(Results(shim_), alone);
}

TEST_F(Lookups, KeepTheOrderOfWrappersOnEitherSideOfTheShim) {
  const std::string hook = Library("outer_hook");
  Words alone = Results(hook);
  EXPECT_EQ(alone["chain"], "main,outer,inner,");
  EXPECT_EQ(Results(hook + ":" + shim_), alone);
  EXPECT_EQ(Results(shim_ + ":" + hook), alone);
}

TEST_F(Lookups, StillReachAnotherLibraryThatReplacesDlsym) {
  // Its own RTLD_NEXT is not the caller's, so the hooks cannot run under it.
  const std::string hook = Library("dlsym_hook");
  const std::vector<std::string> python = {
      "python3", "-c",
      "import ctypes; print(hasattr(ctypes.CDLL(None), 'OnlyThroughTheHook'))"};
  EXPECT_EQ(Output(python, shim_), "False\n");
  EXPECT_EQ(Output(python, shim_ + ":" + hook), "True\n");
  EXPECT_EQ(Output(python, hook + ":" + shim_), "True\n");
}

TEST_F(Lookups, FindEveryReplacementThroughTheRealCudnnAndNothingElse) {
  const std::string exported = Output(
      {"nm", "-Dj", "--defined-only", "--without-symbol-versions", shim_}, "");
  std::vector<std::string> replaced = absl::StrSplit(exported, '\n');
  std::erase_if(replaced,
                [](auto& name) { return !name.starts_with("cudnn"); });
  ASSERT_THAT(replaced, SizeIs(15));
  lookups_.insert(lookups_.end(),
                  {TUNERD_REAL_CUDNN, "cudnnCreate", "cudnnAbsent"});
  lookups_.insert(lookups_.end(), replaced.begin(), replaced.end());

  Words expected = Results("");
  EXPECT_EQ(expected["works"], "1");
  EXPECT_EQ(expected["part"], "libcudnn_graph.so.9");
  EXPECT_THAT(expected["cudnnAbsent"], StartsWith("not-in-libcudnn.so"));
  for (const std::string& name : replaced) {
    EXPECT_THAT(expected[name], StartsWith("libcudnn.so"));
    expected[name] = "libtunerd_preload.so";
  }
  EXPECT_EQ(Results(shim_), expected);
}

TEST_F(Lookups, LeavePythonAndAShellAsTheyWere) {
  const std::vector<std::string> shell = {"sh", "-c", R"(
    echo b a | tr ' ' '\n' | sort; id -un
    python3 -c 'if True:
      import ctypes, zlib
      print(ctypes.CDLL("libm.so.6").ilogb(ctypes.c_double(1024)), zlib.crc32(b""))
      try: ctypes.CDLL("libm.so.6").cudnnBackendExecute
      except AttributeError as error: print(error)')"};
  const std::string alone = Output(shell, "");
  EXPECT_THAT(alone, StartsWith("a\nb\n"));
  EXPECT_THAT(alone, HasSubstr("\n10 0\n"));
  EXPECT_THAT(alone, HasSubstr("undefined symbol: cudnnBackendExecute"));
  EXPECT_EQ(Output(shell, shim_), alone);
}

TEST_F(Lookups, OfTunerdItselfFindCudnnsOwnFunctions) {
  ASSERT_OK_AND_ASSIGN(const Cudnn* cudnn, Cudnn::Load());
  Dl_info info = {};
  ASSERT_NE(dladdr(reinterpret_cast<void*>(cudnn->BackendFinalize), &info), 0);
  EXPECT_THAT(info.dli_fname, HasSubstr("/libcudnn.so"));
}

// As in a worker or a C++ client that is started inside a job.
TEST_F(Lookups, OfTunerdItselfDoSoUnderTheShimToo) {
  EXPECT_THAT(Output({BuildPath("tests/bin/dlsym_test"),
                      "--gtest_filter=*OfTunerdItselfFindCudnnsOwnFunctions"},
                     shim_),
              HasSubstr("1 test."));
}

}  // namespace
}  // namespace tunerd
