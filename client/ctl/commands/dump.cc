// tunerctl dump: the cache's entries, each with its best kernel.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "client/ctl/access/cache_access.h"
#include "client/ctl/command.h"
#include "client/ctl/flags/filter_flags.h"
#include "client/ctl/output/results.h"
#include "conv/decision.h"
#include "conv/key.h"

namespace tunerd::ctl {
namespace {

// Answers for entries as a daemon would for a query that allows anything.
class EntryAnswerer {
 public:
  explicit EntryAnswerer(const v1::ListRulesResponse& rules) {
    options_.constraints.set_allow_f32_compute(true);
    options_.want_rewrites = true;
    state_.denials.assign(rules.denials().begin(), rules.denials().end());
    for (const v1::Pin& pin : rules.pins()) pins_[FullKey(pin.key())] = pin;
  }

  Answer operator()(const v1::Entry& entry) {
    const v1::Key& key = entry.key();
    state_.entry = entry;
    state_.pin.reset();
    if (const auto pin = pins_.find(FullKey(key)); pin != pins_.end()) {
      state_.pin = pin->second;
    }
    return {key.device(), key.cudnn(),
            DecideFrom(key, state_, options_, v1::OUTCOME_HIT)
                .value_or(v1::Decision())};
  }

 private:
  DecideOptions options_;
  KeyState state_;
  absl::flat_hash_map<std::string, v1::Pin> pins_;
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
    EntryAnswerer answer(rules);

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
