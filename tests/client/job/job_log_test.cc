#include "client/job/job_log.h"

#include <fcntl.h>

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
