#include <fcntl.h>

#include <thread>

#include "client/job/job_log.h"
#include "client/job/messages.h"
#include "client/job/settings.h"
#include "client/job/wait_ledger.h"
#include "client/resolver/answer_cache.h"
#include "client/resolver/size_limit.h"
#include "host/files.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

TEST(ClientSettings, ComeFromTheEnvironment) {
  TestMachine machine;
  machine.Set("TUNERD_ON_MISS", "background");
  machine.Set("TUNERD_MAX_WAIT", "2.5");
  machine.Set("TUNERD_LOG", "True");
  machine.Set("TUNERD_DISABLE", "0");
  const ClientSettings settings = ReadClientSettings();
  EXPECT_EQ(settings.on_miss, v1::ON_MISS_BACKGROUND);
  EXPECT_EQ(settings.max_wait, absl::Milliseconds(2500));
  EXPECT_TRUE(settings.log);
  EXPECT_FALSE(settings.disabled);
}

TEST(ClientSettings, KeepTheirDefaultsAndWarnOnceOfBadValues) {
  TestMachine machine;
  machine.Set("TUNERD_ON_MISS", "la\x1bter");
  machine.Set("TUNERD_DISABLE", "2");
  testing::internal::CaptureStderr();
  for (const char* seconds : {"-1", "nan", "inf", "soon"}) {
    machine.Set("TUNERD_MAX_WAIT", seconds);
    const ClientSettings settings = ReadClientSettings();
    EXPECT_EQ(settings.on_miss, v1::ON_MISS_WAIT);
    EXPECT_EQ(settings.max_wait, absl::Seconds(60));
    EXPECT_FALSE(settings.disabled);
  }
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_EQ(std::ranges::count(said, '\n'), 3);
  EXPECT_THAT(said, testing::HasSubstr(
                        R"(TUNERD_ON_MISS='la\x1bter': it must be wait)"));
}

TEST(AnswerCache, ForgetsTheOldestWhenTooManyOrTooLarge) {
  auto decision = Parse<v1::Decision>("pick {}");
  AnswerCache memory(2, 1000);
  for (const char* question : {"a", "b", "c"}) memory.Keep(question, decision);
  EXPECT_EQ(memory.Find("a"), nullptr);
  EXPECT_NE(memory.Find("b"), nullptr);
  decision.add_plans()->set_json(std::string(600, 'x'));
  for (const char* question : {"d", "e"}) memory.Keep(question, decision);
  EXPECT_EQ(memory.Find("d"), nullptr);
  EXPECT_NE(memory.Find("e"), nullptr);
}

TEST(SizeLimit, AdmitsEveryPassOfALayersFirstThreeSizes) {
  SizeLimit limit;
  const auto admit = [&](const char* pass, int length, int filters) {
    return limit.Admit(SizingOf(CanonicalProblem(absl::StrCat(
        "dtype: DATA_TYPE_F32 pass: PASS_", pass, " x { dims: [1, 4, ", length,
        "] } w { dims: [", filters, ", 4, 3] }"))));
  };
  for (const char* pass : {"FWD", "DGRAD", "WGRAD"}) {
    for (const int length : {10, 20, 30}) EXPECT_TRUE(admit(pass, length, 8));
    EXPECT_FALSE(admit(pass, 40, 8));
  }
  EXPECT_TRUE(admit("FWD", 40, 16));
}

TEST(SizeLimit, SparesALayerThatWasTunedAheadUntilItKeepsMissing) {
  SizeLimit limit;
  const auto at = [](size_t layer, size_t size) {
    return Sizing{layer, size, v1::PASS_FWD};
  };
  for (const size_t layer : {0, 1, 2}) {
    for (const size_t size : {1, 2, 3}) limit.Admit(at(layer, size));
  }
  limit.NoteHit(at(1, 3));  // The job's own sweep.
  limit.NoteHit(at(2, 4));
  limit.Admit(at(0, 5));
  EXPECT_FALSE(limit.WorthAsking(at(1, 5)));
  for (int i = 0; i < SizeLimit::kGrace; ++i) {
    ASSERT_TRUE(limit.WorthAsking(at(2, 5 + i)));
    limit.Admit(at(2, 5 + i));
  }
  EXPECT_FALSE(limit.WorthAsking(at(2, 0)));
}

TEST(WaitLedger, CountsOnceWhatProcessesWaitedSideBySide) {
  const TempDir job;
  WaitLedger first(job.path());
  WaitLedger second(job.path());
  const auto at = absl::FromUnixSeconds;
  first.Charge(at(8), at(9));
  first.Charge(at(2), at(3));
  second.Charge(at(0), at(10));
  second.Charge(at(20), at(22));
  first.Charge(at(21), at(25));
  EXPECT_EQ(first.Spent(), absl::Seconds(15));
  EXPECT_EQ(second.Spent(), absl::Seconds(15));
}

TEST(WaitLedger, KeepsItsOwnCountWhereTheFolderIsGone) {
  WaitLedger ledger(TempDir().path());
  ledger.Charge(absl::FromUnixSeconds(1), absl::FromUnixSeconds(4));
  EXPECT_EQ(ledger.Spent(), absl::Seconds(3));
}

job::Record RecordOfBatch(int batch) {
  job::Record record;
  *record.mutable_problem() = SampleProblem(batch);
  return record;
}

TEST(JobLog, KeepsEveryRecordOfWritersThatRace) {
  const TempDir job;
  EXPECT_THAT(ReadJobLog(job.path()).value(), testing::IsEmpty());
  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) {
    writer = std::jthread([&] {
      JobLog log(job.path());
      for (int batch = 1; batch <= 50; ++batch)
        log.Append(RecordOfBatch(batch));
    });
  }
  writers.clear();
  EXPECT_EQ(ReadJobLog(job.path()).value().size(), 200);
}

TEST(JobLog, LosesOnlyTheRecordThatWasCutShort) {
  const TempDir job;
  JobLog log(job.path());
  log.Append(RecordOfBatch(1));
  const std::string whole = FileBytes(job / "decisions");
  job.Write("decisions", whole + whole.substr(0, whole.size() - 1));
  log.Append(RecordOfBatch(2));
  EXPECT_THAT(ReadJobLog(job.path()).value(),
              testing::ElementsAre(EqualsProto(RecordOfBatch(1)),
                                   EqualsProto(RecordOfBatch(2))));
}

TEST(JobLog, LeavesAloneAFileThatTookOverItsDescriptor) {
  const TempDir job;
  job.Write("theirs", "");
  const UniqueFd theirs(open((job / "theirs").c_str(), O_WRONLY | O_CLOEXEC));
  const int next = UniqueFd(dup(theirs.get())).get();
  {
    JobLog log(job.path());
    log.Append(RecordOfBatch(1));
    ASSERT_NE(fcntl(next, F_GETFD), -1);
    ASSERT_EQ(dup2(theirs.get(), next), next);
    log.Append(RecordOfBatch(2));
  }
  EXPECT_EQ(close(next), 0);
  EXPECT_EQ(FileBytes(job / "theirs"), "");
  EXPECT_EQ(ReadJobLog(job.path()).value().size(), 2);
}

TEST(JobLog, StopsAtItsBoundAndSaysSo) {
  const TempDir job;
  JobLog log(job.path(), 1000);
  log.Append(RecordOfBatch(1));
  EXPECT_FALSE(PathExists(job / kLogFullMark));
  for (int batch = 1; batch <= 100; ++batch) log.Append(RecordOfBatch(batch));
  EXPECT_THAT(FileBytes(job / "decisions").size(),
              testing::AllOf(testing::Gt(800), testing::Le(1000)));
  EXPECT_TRUE(PathExists(job / kLogFullMark));
}

}  // namespace
}  // namespace tunerd
