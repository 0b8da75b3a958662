#include "server/rpc/requests.h"

#include <climits>

#include "base/proto_time.h"
#include "base/status.h"
#include "server/common/options.h"

namespace tunerd {
namespace {

// A deep sweep keeps waiting clients from the GPU for this long.
constexpr absl::Duration kMaxBudget = absl::Hours(1);

absl::Status CheckBatch(const v1::Caller& caller, int problems) {
  const v1::CudnnLibrary& cudnn = caller.cudnn();
  if (cudnn.version().version() < 0 || cudnn.version().cuda_major() < 0) {
    return absl::InvalidArgumentError(
        "caller.cudnn.version: must not be negative");
  }
  if (cudnn.dir().size() >= PATH_MAX) {
    return absl::InvalidArgumentError("caller.cudnn.dir: too long for a path");
  }
  if (problems > kMaxBatch) {
    return absl::InvalidArgumentError(
        absl::StrCat("problems: ", problems, " are more than the ", kMaxBatch,
                     " that one request may hold"));
  }
  return absl::OkStatus();
}

absl::Status CheckDuration(absl::string_view field,
                           const google::protobuf::Duration& duration) {
  if (duration.seconds() >= 0 && duration.nanos() >= 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, ": must not be negative"));
}

}  // namespace

absl::Status CheckRequest(const v1::DecideRequest& request) {
  RETURN_IF_ERROR(CheckBatch(request.caller(), request.problems_size()));
  if (!v1::OnMiss_IsValid(request.on_miss())) {
    return absl::InvalidArgumentError(
        absl::StrCat("on_miss: unknown value ", request.on_miss()));
  }
  return CheckDuration("max_wait", request.max_wait());
}

absl::Status CheckRequest(const v1::TuneRequest& request) {
  RETURN_IF_ERROR(CheckBatch(request.caller(), request.problems_size()));
  if (!v1::Effort_IsValid(request.effort())) {
    return absl::InvalidArgumentError(
        absl::StrCat("effort: unknown value ", request.effort()));
  }
  if (FromProto(request.budget()) > kMaxBudget) {
    return absl::InvalidArgumentError(absl::StrCat(
        "budget: must be at most ", absl::FormatDuration(kMaxBudget)));
  }
  return CheckDuration("budget", request.budget());
}

}  // namespace tunerd
