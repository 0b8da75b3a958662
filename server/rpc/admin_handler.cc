#include "server/rpc/admin_handler.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/names.h"
#include "conv/problem.h"
#include "conv/select.h"
#include "host/files.h"
#include "server/common/log.h"

namespace tunerd {
namespace {

// A killed worker ends at once, unless the driver is stuck.
constexpr absl::Duration kDrainTimeout = absl::Seconds(20);

// The candidate of the key's entry that `choice` names.
absl::StatusOr<v1::Candidate> CandidateToPin(const KeyState& state,
                                             v1::Choice choice) {
  const v1::Key& key = state.entry->key();
  if (choice.compute_type() == v1::DATA_TYPE_UNSPECIFIED) {
    choice.set_compute_type(key.problem().compute_type());
  }
  const auto& verified =
      IsRewrite(choice) ? state.entry->rewrites() : state.entry->ranking();
  const auto found = std::find_if(
      verified.begin(), verified.end(), [&](const v1::Candidate& candidate) {
        return ChoiceKey(candidate.choice()) == ChoiceKey(choice);
      });
  if (found == verified.end()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "choice: not in the entry's ",
        IsRewrite(choice) ? "rewrites" : "ranking", ", and so not verified"));
  }
  if (const auto* denial = FindDenial(key, choice, state.denials)) {
    return absl::FailedPreconditionError(
        absl::StrCat("choice: ", FormatChoice(key.problem().pass(), choice),
                     " is denied: ", denial->reason()));
  }
  return *found;
}

absl::StatusOr<v1::Pin> MakePin(const KeyState& state,
                                const v1::SetPinRequest& request) {
  RETURN_IF_ERROR(state.damage);
  if (!state.entry || state.entry->ranking().empty()) {
    return absl::NotFoundError(
        "problem: no kernel has been verified for it; tune it first");
  }
  v1::Pin pin;
  *pin.mutable_key() = state.entry->key();
  pin.set_reason(request.reason());
  v1::Choice plain = state.entry->ranking(0).choice();
  if (IsRewrite(request.choice())) {
    ASSIGN_OR_RETURN(*pin.mutable_rewrite(),
                     CandidateToPin(state, request.choice()));
    // Callers who cannot use the rewrite keep the kernel that they get now.
    const auto usable = Select(*state.entry, {}, state.denials);
    if (!usable.empty()) plain = usable.front()->choice();
  } else if (request.has_choice()) {
    plain = request.choice();
  }
  ASSIGN_OR_RETURN(*pin.mutable_candidate(), CandidateToPin(state, plain));
  return pin;
}

}  // namespace

absl::StatusOr<v1::ClearResponse> AdminHandler::Clear(
    const v1::ClearRequest& request) {
  ASSIGN_OR_RETURN(v1::ClearResponse response, storage_.Clear(request));
  if (!request.dry_run())
    LogInfo(absl::StrCat("cleared entries: ", response.entries()));
  return response;
}

absl::Status AdminHandler::Drain(const v1::DrainRequest& request) {
  RETURN_IF_ERROR(drain_.Set(!request.lift()));
  if (request.lift() || worker_.AwaitGone(kDrainTimeout))
    return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("sweeps have stopped, but worker ", worker_.pid(),
                   " is still on the GPU: its driver may be stuck"));
}

absl::StatusOr<v1::SetPinResponse> AdminHandler::SetPin(
    const v1::SetPinRequest& request) {
  v1::Key key;
  *key.mutable_device() = inventory_.model();
  *key.mutable_cudnn() = inventory_.Complete(request.cudnn());
  ASSIGN_OR_RETURN(*key.mutable_problem(), Canonicalize(request.problem()));
  v1::SetPinResponse response;
  if (request.remove()) {
    RETURN_IF_ERROR(storage_.cache().RemovePin(key));
    LogInfo("unpinned " + Describe(key.problem()));
    return response;
  }
  ASSIGN_OR_RETURN(const KeyState state, storage_.Find(key));
  v1::Pin& pin = *response.mutable_pin();
  ASSIGN_OR_RETURN(pin, MakePin(state, request));
  RETURN_IF_ERROR(storage_.cache().PutPin(pin));
  LogInfo(absl::StrCat("pinned ", Describe(key.problem()), ": ", pin.reason()));
  return response;
}

absl::Status AdminHandler::SetDenial(const v1::SetDenialRequest& request) {
  const v1::Denial& denial = request.denial();
  RETURN_IF_ERROR(CheckDenial(denial));
  if (!request.remove() && denial.reason().empty()) {
    return absl::InvalidArgumentError("reason: is required");
  }
  RETURN_IF_ERROR(request.remove() ? storage_.cache().RemoveDenial(denial)
                                   : storage_.cache().PutDenial(denial));
  LogInfo(absl::StrCat(request.remove() ? "lifted the denial " : "denied ",
                       denial.ShortDebugString()));
  return absl::OkStatus();
}

absl::StatusOr<v1::ImportResponse> AdminHandler::Import(
    absl::FunctionRef<bool(v1::ExportLine&)> read) {
  Cache& cache = storage_.cache();
  ASSIGN_OR_RETURN(Spool spool, Spool::Create(ParentFolder(cache.path())));
  v1::ExportLine line;
  for (int64_t number = 1; read(line); ++number) {
    RETURN_IF_ERROR(Annotate(spool.Add(line), absl::StrCat("line ", number)));
  }
  ASSIGN_OR_RETURN(v1::ImportResponse response, cache.Import(spool));
  LogInfo(absl::StrCat("imported entries: ",
                       response.added() + response.replaced()));
  return response;
}

}  // namespace tunerd
