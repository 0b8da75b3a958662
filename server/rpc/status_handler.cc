#include "server/rpc/status_handler.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/proto_time.h"
#include "base/release.h"
#include "base/status.h"
#include "conv/decision.h"
#include "conv/select.h"

namespace tunerd {
namespace {

constexpr int kMaxPageSize = 500;

}  // namespace

absl::StatusOr<v1::ListEntriesResponse> StatusHandler::ListEntries(
    const v1::ListEntriesRequest& request) const {
  int64_t cursor = 0;
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &cursor) || cursor < 0)) {
    return absl::InvalidArgumentError("page_token: not from a previous page");
  }
  if (request.page_size() < 0) {
    return absl::InvalidArgumentError("page_size: must not be negative");
  }
  const int size = request.page_size() == 0
                       ? kMaxPageSize
                       : std::min(request.page_size(), kMaxPageSize);
  ASSIGN_OR_RETURN(Cache::Page page,
                   parts_.storage.cache().List(request.filter(), cursor, size));
  v1::ListEntriesResponse response;
  for (v1::Entry& entry : page.entries) {
    if (!request.want_rewrites()) HideRewrites(entry);
    *response.add_entries() = std::move(entry);
  }
  if (page.next != 0) response.set_next_page_token(absl::StrCat(page.next));
  return response;
}

absl::StatusOr<v1::ListRulesResponse> StatusHandler::ListRules(
    const v1::ListRulesRequest& request) const {
  ASSIGN_OR_RETURN(const auto pins, parts_.storage.cache().Pins());
  ASSIGN_OR_RETURN(const auto denials, parts_.storage.cache().Denials());
  v1::ListRulesResponse response;
  response.mutable_pins()->Add(pins.begin(), pins.end());
  if (!request.want_rewrites()) {
    for (v1::Pin& pin : *response.mutable_pins()) HideRewrites(pin);
  }
  const std::vector<v1::Denial> built_in =
      BuiltInDenials(parts_.inventory.model().compute_capability());
  response.mutable_denials()->Add(built_in.begin(), built_in.end());
  response.mutable_denials()->Add(denials.begin(), denials.end());
  return response;
}

v1::GetStatusResponse StatusHandler::GetStatus() const {
  v1::GetStatusResponse status;
  status.set_version(Release());
  status.set_pid(getpid());
  *status.mutable_uptime() = ToProto(Clock::Steady().Now() - started_);
  *status.mutable_device() = parts_.inventory.model();
  status.set_uuid(parts_.device.uuid);
  status.set_driver_version(parts_.device.driver_version);
  status.set_replay_file(parts_.device.replay_file);
  for (v1::CudnnLibrary& library : parts_.inventory.Libraries()) {
    *status.add_cudnns() = std::move(library);
  }
  status.set_user_daemon(parts_.options.user);
  status.set_db_path(parts_.storage.cache().path());
  status.set_remote(parts_.options.remote);
  if (const absl::StatusOr<uint64_t> count = parts_.storage.cache().Count();
      count.ok()) {
    status.set_entries(*count);
  } else {
    status.add_warnings(
        absl::StrCat("cannot read the cache: ", count.status().message()));
  }
  status.set_queue_depth(parts_.queue.depth());
  status.set_worker_pid(parts_.worker.pid());
  status.set_drained(parts_.queue.refusing());
  *status.mutable_counters() = parts_.stats.Snapshot();
  v1::Limits& limits = *status.mutable_limits();
  limits.set_max_message_bytes(kMaxMessageBytes);
  limits.set_max_batch(kMaxBatch);
  limits.set_max_queue(parts_.options.max_queue);
  limits.set_max_waiting_calls(parts_.options.max_waiting_calls);
  for (const auto& warnings :
       {parts_.inventory.Warnings(), parts_.storage.Warnings(),
        sweeper_.Warnings()}) {
    status.mutable_warnings()->Add(warnings.begin(), warnings.end());
  }
  return status;
}

}  // namespace tunerd
