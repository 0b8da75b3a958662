#include "client/ctl/access/entries.h"

#include <algorithm>

#include "conv/key.h"

namespace tunerd::ctl {

absl::Status ForEachEntry(const ConnectedDaemon& daemon,
                          const v1::Filter& filter,
                          const std::function<bool(const v1::Entry&)>& visit) {
  v1::ListEntriesRequest request;
  *request.mutable_filter() = filter;
  request.set_page_size(kPageEntries);
  request.set_want_rewrites(true);
  do {
    ASSIGN_OR_RETURN(const v1::ListEntriesResponse page,
                     daemon.connection->ListEntries(request, kCallTimeout));
    if (!std::ranges::all_of(page.entries(), visit)) break;
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

absl::StatusOr<v1::Entry> FetchEntry(const TunerClient& tuner,
                                     const v1::Problem& problem) {
  v1::Entry found;
  v1::Key& key = *found.mutable_key();
  *key.mutable_device() = tuner.daemon.status.device();
  *key.mutable_cudnn() = tuner.caller.cudnn().version();
  *key.mutable_problem() = problem;
  const std::string wanted = FullKey(key);
  v1::Filter filter;
  *filter.mutable_problem() = problem;
  RETURN_IF_ERROR(
      ForEachEntry(tuner.daemon, filter, [&](const v1::Entry& entry) {
        if (FullKey(entry.key()) != wanted) return true;
        found = entry;
        return false;
      }));
  return found;
}

}  // namespace tunerd::ctl
