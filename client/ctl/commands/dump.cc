// tunerctl dump: the cache's entries, each with its best kernel.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/filter_flags.h"
#include "client/ctl/output/results.h"
#include "conv/key.h"
#include "conv/select.h"

namespace tunerd::ctl {
namespace {

// Answers for entries as a daemon would for a query that allows anything.
class EntryAnswerer {
 public:
  explicit EntryAnswerer(const v1::ListRulesResponse& rules)
      : denials_(rules.denials().begin(), rules.denials().end()) {
    anything_.set_allow_f32_compute(true);
    for (const v1::Pin& pin : rules.pins()) {
      if (FindDenial(pin.key(), pin.candidate().choice(), denials_) ==
          nullptr) {
        pins_[FullKey(pin.key())] = pin.candidate();
      }
    }
  }

  Answer operator()(const v1::Entry& entry) const {
    Answer answer = {entry.key().device(), entry.key().cudnn()};
    v1::Decision& d = answer.decision;
    *d.mutable_baseline() = entry.baseline();
    d.set_effort(entry.effort());
    d.set_provisional(entry.provisional());
    const auto ranked = Select(entry, anything_, denials_);
    if (const auto pin = pins_.find(FullKey(entry.key())); pin != pins_.end()) {
      d.set_outcome(v1::OUTCOME_PINNED);
      *d.mutable_pick() = pin->second;
    } else if (!ranked.empty()) {
      d.set_outcome(v1::OUTCOME_HIT);
      *d.mutable_pick() = *ranked.front();
    } else {
      d.set_outcome(v1::OUTCOME_MISS);
      d.set_miss_reason(v1::MISS_REASON_NO_FIT);
      d.set_message(entry.ranking().empty() ? "no kernel passed the sweep"
                                            : "all its kernels are denied");
      return answer;
    }
    d.set_f32_compute_substituted(
        entry.key().problem().compute_type() == v1::DATA_TYPE_F16 &&
        d.pick().choice().compute_type() == v1::DATA_TYPE_F32);
    return answer;
  }

 private:
  const std::vector<v1::Denial> denials_;
  absl::flat_hash_map<std::string, v1::Candidate> pins_;
  v1::Constraints anything_;
};

class DumpCommand : public Command {
 public:
  Help Declare(const Flags& flags) override {
    DeclareDb(flags, db_);
    filters_.Declare(flags);
    return {"dump",
            "List the cache's entries",
            {"dump --gpu H100 --dtype bf16 --pass wgrad",
             "dump --db cache.db --format csv > shapes.csv"}};
  }

  absl::StatusOr<Exit> Run(const Globals& globals, Console& out) override {
    ASSIGN_OR_RETURN(
        const std::unique_ptr<CacheAccess> cache_access,
        CacheAccess::Open(globals, db_, CacheAccess::Use::kRead, out));
    const auto writer = ResultWriter::Create(globals.format, out);
    if (cache_access == nullptr) return Exit::kDone;
    ASSIGN_OR_RETURN(const v1::ListRulesResponse rules, cache_access->Rules());
    const EntryAnswerer answer(rules);

    // One listing for all passes keeps a layer's rows together.
    const std::vector<v1::Filter> filters = filters_.Filters();
    v1::Filter widest = filters.front();
    if (filters.size() > 1) widest.clear_pass();
    uint64_t count = 0;
    RETURN_IF_ERROR(cache_access->ForEach(widest, [&](const v1::Entry& entry) {
      const v1::Problem& problem = entry.key().problem();
      if (filters.size() == 1 ||
          std::ranges::count(filters, problem.pass(), &v1::Filter::pass) > 0) {
        writer->Write(ToCase(problem), answer(entry));
        ++count;
      }
      return out.ok();
    }));
    out.Summary(absl::StrCat(Counted(count, "entry", "entries"),
                             filters_.empty() ? " in " : " selected in ",
                             cache_access->path()));
    return Exit::kDone;
  }

 private:
  std::string db_;
  FilterFlags filters_;
};

}  // namespace

std::unique_ptr<Command> MakeDumpCommand() {
  return std::make_unique<DumpCommand>();
}

}  // namespace tunerd::ctl
