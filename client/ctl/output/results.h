// The rows of tune, query and dump: a case and its answer.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/ctl/output/console.h"
#include "client/ctl/output/records.h"
#include "conv/list/columns.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd::ctl {

struct Answer {
  v1::DeviceModel device;
  v1::CudnnVersion cudnn;
  v1::Decision decision;
};

inline bool HasPick(const Answer& answer) { return answer.decision.has_pick(); }

// The baseline's time over the pick's, if both were timed.
std::optional<double> Gain(const v1::Decision& decision);

// The cause of a miss or an error, for people.
const std::string& WhyUnanswered(const v1::Decision& decision);

// The candidate's GPU time in microseconds, if it was timed.
Cell TimeCell(const v1::Candidate& candidate);

// The problem list's columns, then `more`.
Record CaseRecord(const Case& c, Record more = {});

// The row of a case with its answer.
Record ResultRecord(const Case& c, const Answer& answer);

// Cases without answers, for --dry-run.
void WriteCases(absl::Span<const Case> cases, Format format, Console& out);

// The names of the fields that ResultRecord adds to the problem list's columns.
std::vector<std::string> AnswerFields();

// Writes each row as it comes, and keeps none.
class ResultWriter {
 public:
  static std::unique_ptr<ResultWriter> Create(Format format, Console& out);

  virtual ~ResultWriter() = default;
  virtual void Write(const Case& c, const Answer& answer) = 0;
};

}  // namespace tunerd::ctl
