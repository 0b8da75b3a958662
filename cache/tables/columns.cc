#include "cache/tables/columns.h"

#include <iterator>
#include <memory>

#include "base/proto_time.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/problem.h"

namespace tunerd {
namespace {

sql::Values Joined(sql::Values first, sql::Values second) {
  first.insert(first.end(), std::make_move_iterator(second.begin()),
               std::make_move_iterator(second.end()));
  return first;
}

void Require(Condition& condition, absl::string_view test, sql::Value value) {
  absl::StrAppend(&condition.sql, " AND ", test);
  condition.values.push_back(std::move(value));
}

template <typename Enum>
absl::Status RequireName(Condition& condition, absl::string_view column,
                         Enum value) {
  if (value == 0) return absl::OkStatus();
  if (Name(value).empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("filter.", column, ": unknown value ", value));
  }
  Require(condition, absl::StrCat(column, " = ?"), Name(value));
  return absl::OkStatus();
}

absl::Status RequireCudnn(Condition& condition, int32_t min, int32_t max) {
  if (min < 0) {
    return absl::InvalidArgumentError("filter.min_cudnn: must not be negative");
  }
  if (max != 0 && max < min) {
    return absl::InvalidArgumentError(
        "filter.max_cudnn: must not be below min_cudnn");
  }
  if (min != 0) Require(condition, "cudnn >= ?", min);
  if (max != 0) Require(condition, "cudnn <= ?", max);
  return absl::OkStatus();
}

}  // namespace

sql::Values KeyValues(const v1::Key& key, sql::Values more) {
  const v1::DeviceModel& device = key.device();
  return Joined(
      {ProblemKey(key.problem()), device.name(), device.compute_capability(),
       device.sm_count(), key.cudnn().version(), key.cudnn().cuda_major()},
      std::move(more));
}

sql::Values FilterableKeyValues(const v1::Key& key, sql::Values more) {
  const v1::Problem& p = key.problem();
  return KeyValues(key, Joined({Name(p.layout()), Name(p.api()), Name(p.pass()),
                                Name(p.dtype())},
                               std::move(more)));
}

double UnixSeconds(absl::Time time) {
  return absl::ToDoubleSeconds(time - absl::UnixEpoch());
}

absl::StatusOr<sql::Blob> ToBlob(const google::protobuf::MessageLite& message) {
  sql::Blob blob = {message.SerializeAsString()};
  const std::unique_ptr<google::protobuf::MessageLite> copy(message.New());
  if (FromBlob(blob.bytes, *copy).ok()) return blob;
  return absl::InvalidArgumentError(
      absl::StrCat("cannot store a ", message.GetTypeName(),
                   " that is empty or has a text that is not UTF-8"));
}

absl::Status FromBlob(absl::string_view bytes,
                      google::protobuf::MessageLite& message) {
  if (!bytes.empty() &&
      message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::OkStatus();
  }
  return absl::DataLossError(
      absl::StrCat("a stored ", message.GetTypeName(),
                   " cannot be parsed; store it again or clear it"));
}

absl::StatusOr<Condition> ToCondition(const v1::Filter& filter,
                                      absl::Time now) {
  Condition condition = {"TRUE"};
  if (!filter.gpu().empty()) {
    // Avoids LIKE, which would read % and _ in the text as wildcards.
    Require(condition, "instr(lower(gpu), lower(?))", filter.gpu());
  }
  RETURN_IF_ERROR(
      RequireCudnn(condition, filter.min_cudnn(), filter.max_cudnn()));
  RETURN_IF_ERROR(RequireName(condition, "layout", filter.layout()));
  RETURN_IF_ERROR(RequireName(condition, "dtype", filter.dtype()));
  RETURN_IF_ERROR(RequireName(condition, "pass", filter.pass()));
  RETURN_IF_ERROR(RequireName(condition, "api", filter.api()));
  if (filter.has_older_than()) {
    const absl::Duration age = FromProto(filter.older_than());
    if (age < absl::ZeroDuration()) {
      return absl::InvalidArgumentError(
          "filter.older_than: must not be negative");
    }
    Require(condition, "measured_at < ?", UnixSeconds(now - age));
  }
  if (filter.has_problem()) {
    const absl::StatusOr<v1::Problem> problem = Canonicalize(filter.problem());
    if (!problem.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("filter.problem.", problem.status().message()));
    }
    Require(condition, "problem = ?", ProblemKey(*problem));
  }
  return condition;
}

absl::StatusOr<Condition> ToCondition(const v1::ClearRequest& request,
                                      absl::Time now) {
  ASSIGN_OR_RETURN(Condition matches, ToCondition(request.filter(), now));
  if (matches.values.empty() && !request.all()) {
    return absl::InvalidArgumentError(
        "filter: is empty; set all to clear every entry");
  }
  return matches;
}

absl::StatusOr<bool> Matches(sql::Connection& db, const Condition& condition,
                             const v1::Entry& entry) {
  const sql::Values row = FilterableKeyValues(
      entry.key(), {UnixSeconds(FromProto(entry.measured_at()))});
  ASSIGN_OR_RETURN(const int64_t rows,
                   db.Integer("WITH one (" TUNERD_KEY_COLUMNS
                              ", layout, api, pass, dtype, measured_at)"
                              " AS (VALUES (" TUNERD_KEY_PARAMETERS
                              ", ?7, ?8, ?9, ?10, ?11))"
                              " SELECT count(*) FROM one WHERE " +
                                  condition.sql,
                              Joined(row, condition.values)));
  return rows > 0;
}

}  // namespace tunerd
