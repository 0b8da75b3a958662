// tunerd-hit-bench: what a hit costs, from a real daemon with a large cache.

#include <algorithm>
#include <fstream>
#include <random>
#include <thread>

#include "CLI/CLI.hpp"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "base/proto_time.h"
#include "cache/cache.h"
#include "conv/problem.h"
#include "tests/host/machine.h"
#include "tests/server/daemon.h"
#include "tuner/replay/recording.h"

namespace tunerd {
namespace {

constexpr double kMaxHitOverHealth = 2;
constexpr double kMaxResidentMib = 64;
constexpr double kMaxStartSeconds = 0.5;

struct HitBenchFlags {
  std::string recording = SourcePath("examples/resnet50.replay");
  int entries = 100'000;
  int calls = 20'000;
};

// Endless problems: the recording's layers, at batch sizes that it lacks.
v1::Problem NthProblem(const Recording& recording, int64_t n) {
  const int64_t layers = std::ssize(recording.sweeps);
  v1::Problem problem = recording.sweeps[n % layers].problem();
  problem.mutable_x()->set_dims(0, 1025 + n / layers);
  problem.mutable_x()->clear_strides();
  problem.clear_y();
  return Canonicalize(problem).value();
}

// As large as a sweep's. Its figures are only ballast.
v1::Entry BallastEntry(const Recording& recording) {
  v1::Entry entry;
  *entry.mutable_key()->mutable_device() = ReplayDevice(recording.header);
  *entry.mutable_key()->mutable_cudnn() = recording.header.cudnn();
  for (int rank = 0; rank < 6; ++rank) {
    *entry.add_ranking() = Parse<v1::Candidate>(absl::StrFormat(
        R"(choice {compute_type: DATA_TYPE_F32 engine {index: %d
             knobs {type: 2 value: 3} knobs {type: 13 value: 1}
             knobs {type: 14 value: 2} knobs {type: 18 value: 1}}}
           timing {time_us: %d spread_us: 0.5 host_us: 25 samples: 15}
           workspace_bytes: %d notes {tensor_core: true}
           check {samples: 512 error: 0.001 tolerance: 0.01 repeated: true})",
        30 + rank, 100 + rank, (5 - rank) << 20));
  }
  *entry.mutable_baseline() = entry.ranking(2);
  entry.set_effort(v1::EFFORT_QUICK);
  *entry.mutable_measured_at() = ToProto(Clock::Wall().Now());
  return entry;
}

absl::Status FillCache(const std::string& db, const Recording& recording,
                       int entries) {
  constexpr int kPerCommit = 5000;
  ASSIGN_OR_RETURN(const auto cache, Cache::Open(db, {}));
  const v1::Entry ballast = BallastEntry(recording);
  for (int first = 0; first < entries; first += kPerCommit) {
    std::vector<v1::Entry> batch(std::min(kPerCommit, entries - first),
                                 ballast);
    for (int i = 0; i < std::ssize(batch); ++i) {
      *batch[i].mutable_key()->mutable_problem() =
          NthProblem(recording, first + i);
    }
    RETURN_IF_ERROR(cache->PutAll(batch));
  }
  return absl::OkStatus();
}

class Latencies {
 public:
  absl::Status Time(absl::FunctionRef<absl::Status()> call) {
    const absl::Time start = Clock::Steady().Now();
    RETURN_IF_ERROR(call());
    micros_.push_back(
        absl::ToDoubleMicroseconds(Clock::Steady().Now() - start));
    return absl::OkStatus();
  }

  double Percentile(int percent) {
    std::ranges::sort(micros_);
    return micros_[(micros_.size() - 1) * percent / 100];
  }

 private:
  std::vector<double> micros_;
};

struct Round {
  Latencies hits;
  Latencies health;
};

// Hits on entries drawn from the whole cache, in turn with health checks.
absl::StatusOr<Round> TimeCalls(Connection& connection,
                                const Recording& recording,
                                const HitBenchFlags& flags, int seed) {
  std::mt19937 random(seed);
  Round round;
  for (int call = 0; call < flags.calls; ++call) {
    v1::DecideRequest request;
    *request.add_problems() = NthProblem(
        recording, std::uniform_int_distribution(0, flags.entries - 1)(random));
    RETURN_IF_ERROR(round.hits.Time([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const auto reply, connection.Decide(request, kPatience));
      if (reply.decisions(0).outcome() == v1::OUTCOME_HIT) return {};
      return absl::InternalError("no hit: " + reply.decisions(0).message());
    }));
    RETURN_IF_ERROR(
        round.health.Time([&] { return connection.CheckHealth(kPatience); }));
  }
  return round;
}

// The same while one client has recorded problems swept again and again, and
// another sends misses back to back.
absl::StatusOr<Round> TimeCallsUnderLoad(const Daemon& daemon,
                                         const Recording& recording,
                                         const HitBenchFlags& flags) {
  const std::jthread tuner([&](const std::stop_token& stop) {
    Connection connection(daemon.socket());
    for (size_t n = 0; !stop.stop_requested(); ++n) {
      v1::TuneRequest request;
      request.set_again(true);
      *request.add_problems() =
          recording.sweeps[n % recording.sweeps.size()].problem();
      connection.Tune(request, kPatience, [](const auto&) {}).IgnoreError();
    }
  });
  const std::jthread flood([&](const std::stop_token& stop) {
    Connection connection(daemon.socket());
    for (int64_t n = flags.entries; !stop.stop_requested(); ++n) {
      v1::DecideRequest request;
      *request.add_problems() = NthProblem(recording, n);
      connection.Decide(request, kPatience).IgnoreError();
    }
  });
  if (!BecomesTrue([&] { return daemon.status().counters().sweeps() > 0; })) {
    return absl::InternalError("no sweep succeeds: " + daemon.log());
  }
  return TimeCalls(daemon.connection(), recording, flags, /*seed=*/2);
}

absl::StatusOr<double> PeakResidentMib(int pid) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  return absl::NotFoundError("cannot read the daemon's memory from /proc");
}

absl::Status RunHitBench(const HitBenchFlags& flags) {
  ASSIGN_OR_RETURN(const Recording recording, ReadRecording(flags.recording));
  if (recording.sweeps.empty()) {
    return absl::InvalidArgumentError(flags.recording + " holds no sweep");
  }
  Daemon daemon;
  RETURN_IF_ERROR(FillCache(daemon.db(), recording, flags.entries));

  Latencies start;
  RETURN_IF_ERROR(start.Time([&] {
    return daemon.Start({"--device", "replay:" + flags.recording});
  }));
  const double start_seconds = start.Percentile(50) / 1e6;
  const uint64_t entries = daemon.status().entries();
  ASSIGN_OR_RETURN(
      Round idle, TimeCalls(daemon.connection(), recording, flags, /*seed=*/1));
  ASSIGN_OR_RETURN(const double mib, PeakResidentMib(daemon.process().pid()));
  ASSIGN_OR_RETURN(Round loaded, TimeCallsUnderLoad(daemon, recording, flags));
  const v1::Counters load = daemon.status().counters();

  absl::PrintF("entries          %d\nstart-up         %.3f s\n", entries,
               start_seconds);
  absl::PrintF("peak resident    %.1f MiB\n\n", mib);
  absl::PrintF("%-24s %10s %10s\n", "", "median us", "p99 us");
  for (const auto& [name, calls] :
       {std::pair("hit", &idle.hits), std::pair("health check", &idle.health),
        std::pair("hit under load", &loaded.hits),
        std::pair("health check under load", &loaded.health)}) {
    absl::PrintF("%-24s %10.1f %10.1f\n", name, calls->Percentile(50),
                 calls->Percentile(99));
  }
  const double ratio = idle.hits.Percentile(50) / idle.health.Percentile(50);
  absl::PrintF("\nmedian hit over health check     %.2fx\n", ratio);
  absl::PrintF(
      "p99 hit under load over idle     %.2fx (%d sweeps, %d misses)\n",
      loaded.hits.Percentile(99) / idle.hits.Percentile(99), load.sweeps(),
      load.misses());

  if (ratio <= kMaxHitOverHealth && mib < kMaxResidentMib &&
      start_seconds < kMaxStartSeconds) {
    return absl::OkStatus();
  }
  return absl::OutOfRangeError(absl::StrFormat(
      "a target is missed: a hit may take %gx a health check, and the daemon "
      "must hold under %g MiB and start in under %g s",
      kMaxHitOverHealth, kMaxResidentMib, kMaxStartSeconds));
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) {
  tunerd::HitBenchFlags flags;
  CLI::App app("Times the hits of a real daemon with a large cache.");
  app.add_option("--recording", flags.recording, "The daemon's device")
      ->capture_default_str();
  app.add_option("--entries", flags.entries, "Entries in its cache")
      ->check(CLI::Range(1, 10'000'000))
      ->capture_default_str();
  app.add_option("--calls", flags.calls, "Timed calls of each kind")
      ->check(CLI::Range(1, 10'000'000))
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  const absl::Status status = tunerd::RunHitBench(flags);
  if (status.ok()) return 0;
  absl::FPrintF(stderr, "%s\n", status.message());
  return 1;
}
