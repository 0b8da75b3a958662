// tunerd-copy-bench: how near do the copies of a cache's winning rewrites come
// to cudaMemcpyAsync?

#include <cmath>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "bench/copies/copy_timer.h"
#include "cache/cache.h"
#include "conv/names.h"
#include "conv/recipe.h"
#include "conv/select.h"

namespace tunerd {
namespace {

constexpr int kRounds = 16;

class GeometricMean {
 public:
  void Add(double value) {
    log_sum_ += std::log(value);
    ++count_;
  }
  void Print(const char* prefix) const {
    absl::PrintF("%sgeometric mean %.3f of cudaMemcpyAsync in %d copies\n",
                 prefix, count_ > 0 ? std::exp(log_sum_ / count_) : 0, count_);
  }

 private:
  double log_sum_ = 0;
  int count_ = 0;
};

struct Shares {
  GeometricMean activations, filters, all;
};

absl::Status TimeWinner(const v1::Entry& entry, CopyTimer& timer,
                        Shares& shares) {
  if (entry.rewrites().empty() || !Beats(entry.rewrites(0), entry.ranking(0))) {
    return absl::OkStatus();
  }
  const v1::Problem& problem = entry.key().problem();
  const v1::Recipe& recipe = entry.rewrites(0).choice().rewrite().recipe();
  ASSIGN_OR_RETURN(const rewrite::Schedule schedule,
                   rewrite::Schedule::Create(problem, recipe));
  absl::PrintF("%s: %s\n", Describe(problem), FormatRecipe(recipe));
  std::vector<rewrite::Schedule::Copy> copies = schedule.packs;
  if (schedule.unpack) copies.push_back(*schedule.unpack);
  for (const rewrite::Schedule::Copy& copy : copies) {
    ASSIGN_OR_RETURN(const CopyTimer::Times times,
                     timer.Time(problem, copy, kRounds));
    const double share = times.memcpy_us / times.copy_us;
    absl::PrintF(
        "  %c %-24s %10.3f MB %8.1f us, cudaMemcpyAsync %8.1f us: %.2f\n",
        "xwy"[copy.role], rewrite::SymbolOf(copy.launch.kernel),
        static_cast<double>(copy.traffic_bytes) / 1e6, times.copy_us,
        times.memcpy_us, share);
    (copy.role == rewrite::kW ? shares.filters : shares.activations).Add(share);
    shares.all.Add(share);
  }
  return absl::OkStatus();
}

absl::Status RunCopyBench(const std::string& path) {
  constexpr int kPageSize = 100;
  ASSIGN_OR_RETURN(const auto cache,
                   Cache::Open(path, {.access = Cache::Access::kRead}));
  ASSIGN_OR_RETURN(CopyTimer timer, CopyTimer::Create());
  Shares shares;
  int64_t cursor = 0;
  do {
    ASSIGN_OR_RETURN(const Cache::Page page,
                     cache->List({}, cursor, kPageSize));
    for (const v1::Entry& entry : page.entries) {
      RETURN_IF_ERROR(TimeWinner(entry, timer, shares));
    }
    cursor = page.next;
  } while (cursor != 0);
  shares.activations.Print("x and y: ");
  shares.filters.Print("w: ");
  shares.all.Print("");
  return absl::OkStatus();
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') {
    std::cerr << "Usage: tunerd-copy-bench CACHE.db\n";
    return 2;
  }
  const absl::Status status = tunerd::RunCopyBench(argv[1]);
  if (!status.ok())
    std::cerr << "tunerd-copy-bench: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
