#include "client/job/job_log.h"

#include <unistd.h>

#include <thread>

#include "client/job/messages.h"
#include "host/files.h"
#include "tests/host/machine.h"

namespace tunerd {
namespace {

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

TEST(JobLog, LosesOnlyTheRecordThatAKilledWriterLeftUnfinished) {
  const TempDir job;
  JobLog(job.path()).Append(RecordOfBatch(1));
  JobLog(job.path()).Append(RecordOfBatch(2));
  std::string bytes = FileBytes(job / "decisions");
  bytes[4] = 0;  // The first slot's mark.
  job.Write("decisions", bytes);
  JobLog(job.path()).Append(RecordOfBatch(3));
  EXPECT_THAT(ReadJobLog(job.path()).value(),
              testing::ElementsAre(EqualsProto(RecordOfBatch(2)),
                                   EqualsProto(RecordOfBatch(3))));
}

TEST(JobLog, ShowsAReaderTheCountsWithoutBeingClosed) {
  const TempDir job;
  JobLog log(job.path());
  Usage* usage = log.Append(RecordOfBatch(1));
  // These make the file grow.
  for (int batch = 2; batch <= 5000; ++batch) log.Append(RecordOfBatch(batch));
  ASSERT_EQ(log.Append(RecordOfBatch(1)), usage);
  usage->executions += 7;
  const std::vector<job::Record> records = ReadJobLog(job.path()).value();
  ASSERT_EQ(records.size(), 5000);
  EXPECT_EQ(records[0].executions(), 7);
  EXPECT_EQ(records[1].executions(), 0);
}

TEST(JobLog, GivesUpOnAFileThatWasReplaced) {
  const TempDir job;
  JobLog log(job.path());
  log.Append(RecordOfBatch(1));
  ASSERT_EQ(unlink((job / "decisions").c_str()), 0);
  for (int batch = 2; batch <= 5000; ++batch) log.Append(RecordOfBatch(batch));
  EXPECT_TRUE(PathExists(job / kLogFullMark));
}

TEST(JobLog, KeepsNoDescriptorThatTheProgramCouldClose) {
  const TempDir job;
  const auto lowest_free = [] { return UniqueFd(dup(STDERR_FILENO)).get(); };
  const int before = lowest_free();
  JobLog log(job.path());
  ASSERT_NE(log.Append(RecordOfBatch(1)), nullptr);
  EXPECT_EQ(lowest_free(), before);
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
