// tunerd-hit-bench: what a hit and a nearest size cost, from a real daemon with
// a large cache.

#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <random>
#include <thread>

#include "CLI/CLI.hpp"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "base/proto_time.h"
#include "base/unique_fd.h"
#include "cache/cache.h"
#include "conv/problem.h"
#include "tests/host/machine.h"
#include "tests/server/daemon.h"
#include "tuner/replay/recording.h"

namespace tunerd {
namespace {

struct HitBenchFlags {
  std::string recording = SourcePath("examples/resnet50.replay");
  std::vector<int> entries = {100'000, 1'000'000};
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

// The same layer with one more column of outputs, which no entry has. The
// layer's entries differ in the batch alone, so many of them are about equally
// near. That is the slowest case for a lookup.
v1::Problem Widened(v1::Problem problem) {
  const int last = problem.x().dims_size() - 1;
  problem.mutable_x()->set_dims(
      last, problem.x().dims(last) + problem.stride(last - 2));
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

  int count() const { return static_cast<int>(micros_.size()); }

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
  Latencies nearest;
  int beyond_reach = 0;  // Nearest lookups that missed.
  std::mt19937 random{std::random_device()()};
};

// Hits on entries drawn from the whole cache, in turn with health checks.
absl::Status TimeCalls(Connection& connection, const Recording& recording,
                       int entries, int calls, Round& round) {
  for (int call = 0; call < calls; ++call) {
    v1::DecideRequest request;
    *request.add_problems() = NthProblem(
        recording, std::uniform_int_distribution(0, entries - 1)(round.random));
    RETURN_IF_ERROR(round.hits.Time([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const auto reply, connection.Decide(request, kPatience));
      if (reply.decisions(0).outcome() == v1::OUTCOME_HIT) return {};
      return absl::InternalError("no hit: " + reply.decisions(0).message());
    }));
    RETURN_IF_ERROR(
        round.health.Time([&] { return connection.CheckHealth(kPatience); }));
  }
  return absl::OkStatus();
}

// Nearest sizes of entries drawn from the whole cache, with health checks
// between them as between the hits.
absl::Status TimeNearest(Connection& connection, const Recording& recording,
                         int entries, int calls, Round& round) {
  for (int call = 0; call < calls; ++call) {
    v1::DecideRequest request;
    request.set_want_nearest(true);
    *request.add_problems() =
        Widened(NthProblem(recording, std::uniform_int_distribution(
                                          0, entries - 1)(round.random)));
    RETURN_IF_ERROR(round.nearest.Time([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const auto reply, connection.Decide(request, kPatience));
      // A few sizes lie just across 2^31 from every entry.
      if (reply.decisions(0).outcome() != v1::OUTCOME_NEAREST)
        ++round.beyond_reach;
      return {};
    }));
    RETURN_IF_ERROR(connection.CheckHealth(kPatience));
  }
  return absl::OkStatus();
}

// TimeCalls while one client has recorded problems swept again and again, and
// another sends misses back to back.
absl::Status TimeCallsUnderLoad(const DaemonProcess& daemon,
                                const Recording& recording, int entries,
                                int calls, Round& round) {
  const auto sweeps = [&] { return daemon.status().counters().sweeps(); };
  const uint64_t before = sweeps();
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
    for (int64_t n = entries; !stop.stop_requested(); ++n) {
      v1::DecideRequest request;
      *request.add_problems() = NthProblem(recording, n);
      connection.Decide(request, kPatience).IgnoreError();
    }
  });
  if (!BecomesTrue([&] { return sweeps() > before; })) {
    return absl::InternalError("no sweep succeeds: " + daemon.log());
  }
  return TimeCalls(daemon.connection(), recording, entries, calls, round);
}

absl::StatusOr<double> PeakResidentMib(int pid) {
  std::ifstream status(absl::StrCat("/proc/", pid, "/status"));
  double kib = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kib) return kib / 1024;
  }
  return absl::NotFoundError("cannot read the daemon's memory from /proc");
}

// The peak memory of `tunerctl dump`, read while it writes its rows.
absl::StatusOr<double> DumpMib(const DaemonProcess& daemon, int entries) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return absl::ErrnoToStatus(errno, "pipe");
  const UniqueFd from_dump(ends[0]);
  UniqueFd to_us(ends[1]);
  ASSIGN_OR_RETURN(
      const auto dump,
      Subprocess::Start({.argv = {BuildPath("bin/tunerctl"), "dump", "--socket",
                                  daemon.socket(), "--format", "csv"},
                         .descriptors = {{STDOUT_FILENO, to_us.get()}}}));
  to_us.Reset();
  double mib = 0;
  int64_t lines = 0;
  std::vector<char> buffer(1 << 16);
  for (ssize_t size = 0;
       (size = read(from_dump.get(), buffer.data(), buffer.size())) > 0;) {
    lines += std::count(buffer.data(), buffer.data() + size, '\n');
    mib = PeakResidentMib(dump->pid()).value_or(mib);
  }
  if (dump->Wait().ok() && lines > entries) return mib;
  return absl::InternalError("the dump is incomplete");
}

struct Figures {
  double start_ms = 0;
  double daemon_mib = 0;
  double dump_mib = 0;
  Round idle;
  Round loaded;
};

absl::StatusOr<Figures> Measure(const HitBenchFlags& flags,
                                const Recording& recording, int entries) {
  constexpr int kStarts = 9;
  DaemonProcess daemon;
  RETURN_IF_ERROR(FillCache(daemon.db(), recording, entries));
  // Warms the page cache.
  std::ifstream(daemon.db())
      .ignore(std::numeric_limits<std::streamsize>::max());
  Latencies starts;
  for (int i = 0; i < kStarts; ++i) {
    if (i > 0) daemon.Stop();
    RETURN_IF_ERROR(starts.Time([&] {
      return daemon.Start({"--device", "replay:" + flags.recording});
    }));
  }
  Figures figures = {.start_ms = starts.Percentile(50) / 1000};
  // In turns, so that a restless machine disturbs both alike.
  constexpr int kCallsPerTurn = 500;
  for (int done = 0; done < flags.calls; done += kCallsPerTurn) {
    const int calls = std::min(kCallsPerTurn, flags.calls - done);
    RETURN_IF_ERROR(TimeCalls(daemon.connection(), recording, entries, calls,
                              figures.idle));
    RETURN_IF_ERROR(TimeNearest(daemon.connection(), recording, entries, calls,
                                figures.idle));
    RETURN_IF_ERROR(
        TimeCallsUnderLoad(daemon, recording, entries, calls, figures.loaded));
  }
  ASSIGN_OR_RETURN(figures.dump_mib, DumpMib(daemon, entries));
  ASSIGN_OR_RETURN(figures.daemon_mib, PeakResidentMib(daemon.process().pid()));

  const v1::Counters load = daemon.status().counters();
  absl::PrintF("\n%d entries; the load was %d sweeps and %d misses\n", entries,
               load.sweeps(), load.misses());
  absl::PrintF("%-24s %10s %10s\n", "", "median us", "p99 us");
  for (const auto& [name, calls] :
       {std::pair("hit", &figures.idle.hits),
        std::pair("nearest size", &figures.idle.nearest),
        std::pair("health check", &figures.idle.health),
        std::pair("hit under load", &figures.loaded.hits),
        std::pair("health check under load", &figures.loaded.health)}) {
    absl::PrintF("%-24s %10.1f %10.1f\n", name, calls->Percentile(50),
                 calls->Percentile(99));
  }
  return figures;
}

absl::Status RunHitBench(const HitBenchFlags& flags) {
  ASSIGN_OR_RETURN(const Recording recording, ReadRecording(flags.recording));
  if (recording.sweeps.empty()) {
    return absl::InvalidArgumentError(flags.recording + " holds no sweep");
  }
  int missed = 0;
  const auto bound = [&missed](const char* what, double value, double most) {
    absl::PrintF("%s %-38s %7.2f (at most %g)\n",
                 value <= most ? "PASS" : "FAIL", what, value, most);
    if (value > most) ++missed;
  };
  std::optional<Figures> first;
  for (const int entries : flags.entries) {
    ASSIGN_OR_RETURN(Figures now, Measure(flags, recording, entries));
    const double hit_us = now.idle.hits.Percentile(50);
    bound("median hit over health check",
          hit_us / now.idle.health.Percentile(50), 2);
    bound("median nearest size over hit",
          now.idle.nearest.Percentile(50) / hit_us, 2);
    bound("nearest sizes that missed, percent",
          100.0 * now.idle.beyond_reach / now.idle.nearest.count(), 5);
    bound("p99 of a hit, under load over idle",
          now.loaded.hits.Percentile(99) / now.idle.hits.Percentile(99), 3);
    bound("start-up, ms", now.start_ms, 500);
    bound("the daemon's peak memory, MiB", now.daemon_mib, 64);
    bound("a dump's peak memory, MiB", now.dump_mib, 64);
    if (!first) {
      first = std::move(now);
      continue;
    }
    bound("median hit over the first cache's",
          hit_us / first->idle.hits.Percentile(50), 1.5);
    bound("start-up over the first cache's", now.start_ms / first->start_ms,
          1.5);
    bound("a dump's memory over the first cache's",
          now.dump_mib / first->dump_mib, 1.2);
  }
  if (missed == 0) return absl::OkStatus();
  return absl::OutOfRangeError(absl::StrCat("bounds missed: ", missed));
}

}  // namespace
}  // namespace tunerd

int main(int argc, char** argv) {
  tunerd::HitBenchFlags flags;
  CLI::App app("Times the hits of a real daemon with a large cache.");
  app.add_option("--recording", flags.recording, "The daemon's device")
      ->capture_default_str();
  app.add_option("--entries", flags.entries, "The sizes of the caches")
      ->delimiter(',')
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
