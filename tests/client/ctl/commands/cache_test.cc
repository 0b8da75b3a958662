// dump and clear.

#include "cache/cache.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/unique_fd.h"
#include "host/paths.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

// A cache of forward passes with batch sizes from 1, and no kernel.
absl::Status FillCache(const std::string& path, int count) {
  ASSIGN_OR_RETURN(const auto cache, Cache::Open(path, {}));
  std::vector<v1::Entry> entries(count, Parse<v1::Entry>(R"pb(
                                   key {
                                     device { name: "GPU" }
                                     cudnn { version: 91900 }
                                   }
                                   effort: EFFORT_QUICK)pb"));
  for (int i = 0; i < count; ++i) {
    *entries[i].mutable_key()->mutable_problem() = SampleProblem(i + 1);
  }
  return cache->PutAll(entries);
}

TEST_F(Tunerctl, ACsvDumpCanBeTunedAgain) {
  const std::string list = machine_.Write(
      "odd.csv",
      "dtype,layout,input,out_channels,kernel,stride,transposed,api,mode,"
      "padding_after,tensor_alignments\n"
      "f16,nhwc,2x4x9x9,8,3,2,yes,legacy,,,\n"
      "f32,nchw,2x4x9,8,3,1,no,graph,convolution,1,4x16x8\n");
  Expect(0, {"tune", list});
  const std::string dump =
      machine_.Write("dump.csv", Expect(0, {"dump", "--format", "csv"}).out);
  EXPECT_THAT(Expect(0, {"tune", dump}).err,
              AllOf(HasSubstr("0 swept, 6 hits"), Not(HasSubstr("warning"))));
}

TEST_F(Tunerctl, DumpIsTheSameThroughADaemonAndFromTheFile) {
  ASSERT_OK(FillCache(system_.db(), 600));
  ASSERT_OK(system_.Start());
  Expect(0, {"tune", List({1}), "--socket", system_.socket()});
  const std::string served =
      Expect(0, {"dump", "--format", "json", "--socket", system_.socket()}).out;
  system_.Stop();
  EXPECT_EQ(std::ranges::count(served, '\n'), 601);
  EXPECT_THAT(served, HasSubstr(R"("workspace_bytes":5368709120,)"));
  EXPECT_EQ(Expect(0, {"dump", "--format", "json", "--db", system_.db()}).out,
            served);
}

TEST_F(Tunerctl, DumpShowsAPinInPlaceOfTheFastestKernel) {
  ASSERT_OK(StartSystemDaemon());
  Expect(0, {"tune", List({1})});
  ASSERT_OK_AND_ASSIGN(const auto page,
                       system_.connection().ListEntries({}, kPatience));
  v1::SetPinRequest pin;
  *pin.mutable_problem() = page.entries(0).key().problem();
  *pin.mutable_choice() = page.entries(0).baseline().choice();
  ASSERT_OK(system_.connection().SetPin(pin, kPatience));
  EXPECT_THAT(Field("outcome", 0, {"dump"}), ElementsAre("pinned"));
  EXPECT_THAT(Field("choice", 0, {"dump"}), ElementsAre("eng0"));
}

TEST_F(Tunerctl, FiltersSelectWhatIsDumpedAndCleared) {
  Expect(0, {"tune", "--dtype", "bf16", "--input", "1x4x9", "--out-channels",
             "8", "--kernel", "3", "--layout", "nhwc", "--api", "legacy"});
  Expect(0, {"tune", List({1})});
  const std::pair<Words, int> filters[] = {
      {{"--gpu", "scripted"}, 4}, {{"--gpu", "H100"}, 0},
      {{"--cudnn", "9.19"}, 4},   {{"--cudnn", "9.1"}, 0},
      {{"--layout", "nhwc"}, 3},  {{"--dtype", "fp32"}, 1},
      {{"--pass", "wgrad"}, 1},   {{"--pass", "fwd,wgrad"}, 3},
      {{"--api", "graph"}, 1},    {{"--older-than", "1h"}, 0}};
  for (const auto& [filter, count] : filters) {
    EXPECT_THAT(Field("pass", 0, {"dump", filter[0], filter[1]}),
                SizeIs(count));
    EXPECT_THAT(Field("entries", 0,
                      {"clear", "--user", "--dry-run", filter[0], filter[1]}),
                ElementsAre(absl::StrCat(count)));
  }
  EXPECT_EQ(Expect(0, {"clear", "--user", "--pass", "fwd,dgrad"}).out,
            "Cleared 3 entries from " + UserDb()->path + "\n");
  EXPECT_THAT(Field("pass", 0, {"dump"}), ElementsAre("wgrad"));
}

TEST_F(Tunerctl, DumpAndClearNeedNoDaemonAndNoDriver) {
  EXPECT_THAT(Expect(0, {"dump"}).err, HasSubstr("no cache yet"));
  machine_.Set("TUNERD_DB", machine_ / "elsewhere.db");
  Expect(0, {"tune", List({1, 2})});
  StopOwnDaemons();
  machine_.Set("LD_LIBRARY_PATH", std::nullopt);
  EXPECT_THAT(Field("outcome", 0, {"dump"}), AllOf(SizeIs(2), Each("hit")));
  EXPECT_THAT(Field("db", 0, {"clear", "--all"}),
              ElementsAre(machine_ / "elsewhere.db"));
  EXPECT_THAT(Field("outcome", 0, {"dump"}), IsEmpty());
  EXPECT_EQ(OwnDaemonsStarted(), 1);
}

TEST_F(Tunerctl, ClearNamesTheFlagIfOnlyTheOtherCacheExists) {
  // Root's default is the system's cache, and anyone else's is their own.
  const std::string other = geteuid() == 0 ? "--user" : "--system";
  if (geteuid() != 0) {
    ASSERT_OK(StartSystemDaemon());
  }
  Expect(0, {"tune", List({1})});
  EXPECT_THAT(Expect(1, {"clear", "--all"}).err, HasSubstr("add " + other));
  EXPECT_THAT(Field("entries", 0, {"clear", "--all", other}), ElementsAre("1"));
}

TEST_F(Tunerctl, AFileThatIsNoCacheIsLeftAlone) {
  const std::string list = List({1});
  const std::string before = FileBytes(list);
  EXPECT_THAT(Expect(1, {"clear", "--all", "--db", list}).err, HasSubstr(list));
  EXPECT_EQ(FileBytes(list), before);
}

TEST_F(Tunerctl, LostOutputIsAFailureThatOnlyAClosedPipeKeepsQuietAbout) {
  ASSERT_OK(FillCache(machine_ / "cache.db", 300));
  const Words dump = {"dump", "--db", machine_ / "cache.db"};
  const UniqueFd full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  ProcessOutput output = Run(dump, {.descriptors = {{1, full.get()}}});
  EXPECT_EQ(output.exit.code, 1);
  EXPECT_THAT(output.err, HasSubstr("cannot write the output: No space"));

  int ends[2];
  ASSERT_EQ(pipe2(ends, O_CLOEXEC), 0);
  close(ends[0]);
  const UniqueFd unread(ends[1]);
  output = Run(dump, {.descriptors = {{1, unread.get()}}});
  EXPECT_EQ(output.exit.code, 1);
  EXPECT_THAT(output.err, IsEmpty());
}

}  // namespace
}  // namespace tunerd
