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

// What a job would run: the rewrite if there is one, and otherwise the pick.
inline const v1::Candidate& Served(const v1::Decision& decision) {
  return decision.has_rewrite() ? decision.rewrite() : decision.pick();
}

// How many times as fast `candidate` is as `other`, if both were timed.
std::optional<double> Gain(const v1::Candidate& candidate,
                           const v1::Candidate& other);

// The recipe in words. Empty unless `choice` is a rewrite.
std::string RewriteWords(const v1::Choice& choice);

// The fields that describe a rewrite. They are absent for an empty candidate.
Record RewriteRecord(const v1::Candidate& rewrite);

// The size at which a nearest answer was measured, written like the case's own
// input. Empty for other outcomes.
std::string TunedInput(const Case& c, const v1::Decision& decision);

// The cause of a miss or an error, for people.
const std::string& WhyUnanswered(const v1::Decision& decision);

// The candidate's GPU time in microseconds, if it was timed.
Cell TimeCell(const v1::Candidate& candidate);

// The problem list's columns, then `more`.
Record CaseRecord(const Case& c, Record more = {});

// The row of a case with its answer. `more` goes before the fields that are
// newer than it, so that each field of a CSV keeps its place.
Record ResultRecord(const Case& c, const Answer& answer, Record more = {});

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
