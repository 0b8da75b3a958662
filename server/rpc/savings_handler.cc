#include "server/rpc/savings_handler.h"

#include <cmath>

#include "base/status.h"
#include "conv/savings.h"

namespace tunerd {

absl::Status SavingsHandler::Add(uid_t user,
                                 const v1::AddSavingsRequest& request) {
  RETURN_IF_ERROR(cache_.AddSavings(user, request));
  for (const v1::Saving& layer : request.layers()) {
    stats_.saved_micros += std::llround(1e6 * SavedSeconds(layer));
  }
  return absl::OkStatus();
}

}  // namespace tunerd
