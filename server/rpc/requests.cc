#include "server/rpc/requests.h"

#include <climits>
#include <cstdint>

#include "base/proto_time.h"
#include "base/status.h"
#include "conv/savings.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "server/common/options.h"

namespace tunerd {
namespace {

// A deep sweep keeps waiting clients from the GPU for this long.
constexpr absl::Duration kMaxBudget = absl::Hours(1);

absl::Status CheckProblemCount(int problems) {
  if (problems > kMaxBatch) {
    return absl::InvalidArgumentError(
        absl::StrCat("problems: ", problems, " are more than the ", kMaxBatch,
                     " that one request may hold"));
  }
  return absl::OkStatus();
}

// How often the field occurs in a serialized message.
int CountField(absl::string_view bytes, int number) {
  using ::google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream fields(
      reinterpret_cast<const uint8_t*>(bytes.data()),
      static_cast<int>(bytes.size()));
  int count = 0;
  for (uint32_t tag = fields.ReadTag();
       tag != 0 && WireFormatLite::SkipField(&fields, tag);
       tag = fields.ReadTag()) {
    if (WireFormatLite::GetTagFieldNumber(tag) == number) ++count;
  }
  return count;
}

absl::Status ParseMessage(absl::string_view bytes,
                          google::protobuf::Message& request) {
  if (!request.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::InvalidArgumentError(
        absl::StrCat("the request is not a ", request.GetTypeName()));
  }
  // Looking for them would add to every hit, and a small request has few.
  if (bytes.size() > 512) request.DiscardUnknownFields();
  return absl::OkStatus();
}

template <typename Request>
absl::Status ParseBatch(absl::string_view bytes, Request& request) {
  RETURN_IF_ERROR(
      CheckProblemCount(CountField(bytes, Request::kProblemsFieldNumber)));
  return ParseMessage(bytes, request);
}

absl::Status CheckBatch(const v1::Caller& caller, int problems) {
  const v1::CudnnLibrary& cudnn = caller.cudnn();
  if (cudnn.version().version() < 0 || cudnn.version().cuda_major() < 0) {
    return absl::InvalidArgumentError(
        "caller.cudnn.version: must not be negative");
  }
  if (cudnn.dir().size() >= PATH_MAX) {
    return absl::InvalidArgumentError("caller.cudnn.dir: too long for a path");
  }
  return CheckProblemCount(problems);
}

absl::Status CheckDuration(absl::string_view field,
                           const google::protobuf::Duration& duration) {
  if (duration.seconds() >= 0 && duration.nanos() >= 0) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field, ": must not be negative"));
}

}  // namespace

absl::Status ParseRequest(absl::string_view bytes, v1::DecideRequest& request) {
  return ParseBatch(bytes, request);
}

absl::Status ParseRequest(absl::string_view bytes, v1::TuneRequest& request) {
  return ParseBatch(bytes, request);
}

absl::Status ParseRequest(absl::string_view bytes,
                          v1::AddSavingsRequest& request) {
  RETURN_IF_ERROR(CheckSavingsCount(
      CountField(bytes, v1::AddSavingsRequest::kLayersFieldNumber)));
  return ParseMessage(bytes, request);
}

absl::Status ParseRequest(absl::string_view bytes,
                          google::protobuf::Message& request) {
  if (bytes.size() > size_t{64} << 10) {
    return absl::InvalidArgumentError(
        absl::StrCat("a ", request.GetTypeName(), " may have 64 KiB"));
  }
  return ParseMessage(bytes, request);
}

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
