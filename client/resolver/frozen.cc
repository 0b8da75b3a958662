#include "client/resolver/frozen.h"

#include <algorithm>

#include "base/status.h"
#include "conv/decision.h"
#include "conv/export.h"
#include "conv/key.h"
#include "conv/merit.h"
#include "conv/problem.h"
#include "rewrite/carry_over.h"

namespace tunerd {

absl::StatusOr<FrozenExport> FrozenExport::Read(const std::string& path) {
  FrozenExport frozen;
  RETURN_IF_ERROR(ReadFrozenFile(path, [&](const v1::ExportLine& line) {
    if (line.has_entry()) {
      v1::ExportLine& kept = frozen.entries_[FullKey(line.entry().key())];
      if (!kept.has_entry() || BetterMeasured(line.entry(), kept.entry())) {
        kept = line;
      }
    }
    if (line.has_pin()) frozen.pins_[FullKey(line.pin().key())] = line.pin();
    if (line.has_denial()) frozen.denials_.push_back(line.denial());
    return absl::OkStatus();
  }));
  for (const auto& [name, line] : frozen.entries_) {
    frozen.sizes_.Add(line.entry());
  }
  return frozen;
}

std::vector<v1::Decision> FrozenExport::Decide(
    const v1::DeviceModel& device, const v1::DecideRequest& request) const {
  const DecideOptions options = OptionsOf(request);
  v1::Key key;
  *key.mutable_device() = device;
  *key.mutable_cudnn() = request.caller().cudnn().version();

  std::vector<v1::Decision> decisions;
  for (const v1::Problem& problem : request.problems()) {
    *key.mutable_problem() = problem;
    const std::string name = FullKey(key);
    const auto stored = entries_.find(name);
    const v1::ExportLine& line = stored != entries_.end()
                                     ? stored->second
                                     : v1::ExportLine::default_instance();
    KeyState state = {.denials = denials_};
    if (line.has_entry()) state.entry = line.entry();
    if (const auto pin = pins_.find(name); pin != pins_.end()) {
      state.pin = pin->second;
    }
    if (!state.entry && options.want_nearest) {
      state.nearest = sizes_.FindNearest(key);
      if (state.nearest) rewrite::KeepRewritesFor(problem, *state.nearest);
    }
    std::optional<v1::Decision> known =
        DecideFrom(key, state, options, v1::OUTCOME_HIT);
    decisions.push_back(known ? *std::move(known) : Miss(key));
    AttachPlans(
        [&] {
          return std::vector<v1::Plan>(line.plans().begin(),
                                       line.plans().end());
        },
        options, decisions.back());
  }
  return decisions;
}

v1::Decision FrozenExport::Miss(const v1::Key& key) const {
  std::vector<v1::Key> relatives;
  bool knows_gpu = false;
  v1::Key relative = key;
  for (const auto& [name, line] : entries_) {
    const v1::Key& other = line.entry().key();
    if (other.device().SerializeAsString() !=
        key.device().SerializeAsString()) {
      continue;
    }
    knows_gpu = true;
    // Most differ here, which is cheaper to find out than by their keys.
    if (!std::ranges::equal(other.problem().x().dims(),
                            key.problem().x().dims())) {
      continue;
    }
    *relative.mutable_cudnn() = other.cudnn();
    relative.mutable_problem()->set_api(other.problem().api());
    if (FullKey(relative) == name) relatives.push_back(other);
  }
  if (std::optional<v1::Problem> other = InOtherLayout(key.problem())) {
    relative = key;
    *relative.mutable_problem() = *std::move(other);
    if (entries_.contains(FullKey(relative))) relatives.push_back(relative);
  }
  v1::Decision miss = ExplainMiss(key, relatives);
  if (miss.miss_reason() == v1::MISS_REASON_UNKNOWN &&
      !miss.tuned_in_other_layout()) {
    miss.set_message(knows_gpu
                         ? "not in the file"
                         : "the file has no entry for " + key.device().name());
  }
  return miss;
}

}  // namespace tunerd
