#include "cache/tables/transfer.h"

#include "cache/tables/rules.h"
#include "conv/merit.h"
#include "conv/names.h"

namespace tunerd::transfer {
namespace {

constexpr int kExportPageSize = 256;

// Skips an invalid line, which would make every import refuse the whole file.
absl::Status VisitIfSound(const v1::Key& key, const v1::ExportLine& line,
                          ExportVisitor visit, entries::OnDamage on_damage) {
  const absl::Status sound = CheckExportLine(line);
  if (sound.ok()) return visit(line);
  on_damage(Annotate(sound, "left out " + Describe(key.problem())));
  return absl::OkStatus();
}

absl::Status ImportEntry(sql::Connection& db, const v1::ExportLine& line,
                         absl::Time now, absl::flat_hash_set<int64_t>& fresh,
                         v1::ImportResponse& counts) {
  ASSIGN_OR_RETURN(const auto rival, FindRival(db, line.entry().key()));
  if (!rival) {
    counts.set_added(counts.added() + 1);
  } else if (BetterMeasured(line.entry(), *rival)) {
    counts.set_replaced(counts.replaced() + 1);
  } else {
    counts.set_kept(counts.kept() + 1);
    return absl::OkStatus();
  }
  const std::vector<v1::Plan> plans(line.plans().begin(), line.plans().end());
  ASSIGN_OR_RETURN(const int64_t id,
                   entries::Put(db, line.entry(), plans, now));
  fresh.insert(id);
  return absl::OkStatus();
}

}  // namespace

absl::Status Export(sql::Connection& db, const Condition& condition,
                    ExportVisitor visit, entries::OnDamage on_damage) {
  RETURN_IF_ERROR(visit(ExportHeader()));
  EntryPage page;
  do {
    ASSIGN_OR_RETURN(page, entries::List(db, condition, page.next,
                                         kExportPageSize, on_damage));
    for (const v1::Entry& entry : page.entries) {
      ASSIGN_OR_RETURN(const auto plans, entries::Plans(db, entry.key()));
      RETURN_IF_ERROR(
          VisitIfSound(entry.key(), ExportOf(entry, plans), visit, on_damage));
    }
  } while (page.next != 0);

  v1::ExportLine line;
  ASSIGN_OR_RETURN(const auto pins, rules::MatchingPins(db, condition));
  for (const v1::Pin& pin : pins) {
    *line.mutable_pin() = pin;
    RETURN_IF_ERROR(VisitIfSound(pin.key(), line, visit, on_damage));
  }
  ASSIGN_OR_RETURN(const auto denials, rules::Denials(db));
  for (const v1::Denial& denial : denials) {
    *line.mutable_denial() = denial;
    RETURN_IF_ERROR(visit(line));
  }
  return visit(ExportEnd());
}

absl::StatusOr<v1::ImportResponse> Import(sql::Connection& db,
                                          const Spool& spool, absl::Time now,
                                          absl::flat_hash_set<int64_t>& fresh) {
  v1::ImportResponse counts;
  RETURN_IF_ERROR(spool.ForEach([&](const v1::ExportLine& line) {
    if (line.has_entry()) return ImportEntry(db, line, now, fresh, counts);
    if (line.has_pin()) {
      counts.set_pins(counts.pins() + 1);
      return rules::PutPin(db, line.pin(), now);
    }
    if (line.has_denial()) {
      counts.set_denials(counts.denials() + 1);
      return rules::PutDenial(db, line.denial());
    }
    return absl::OkStatus();
  }));
  return counts;
}

absl::StatusOr<std::optional<v1::Entry>> FindRival(sql::Connection& db,
                                                   const v1::Key& key) {
  return entries::Find(db, key, [](const absl::Status&) {});
}

}  // namespace tunerd::transfer
