#include "server/metrics.h"

#include <exception>
#include <vector>

#include "absl/strings/str_cat.h"
#include "conv/names.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "prometheus/metric_family.h"
#include "server/daemon.h"

namespace tunerd {
namespace {

// Reads the counters when asked, so that a hit pays nothing for metrics.
class DaemonCollector : public prometheus::Collectable {
 public:
  explicit DaemonCollector(const Daemon& daemon) : daemon_(daemon) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    using prometheus::MetricType;
    const v1::Counters counters = daemon_.stats().Snapshot();
    std::vector<prometheus::MetricFamily> families;
    const auto add = [&](const char* name, const char* help, auto value,
                         MetricType type = MetricType::Counter) {
      families.push_back({name, help, type, {Sample(value)}});
    };
    add("tunerd_hits_total", "Problems answered from an entry or a pin.",
        counters.hits());
    add("tunerd_nearest_total", "Problems answered from another size's entry.",
        daemon_.stats().nearest.load());
    add("tunerd_errors_total", "Problems answered with an error.",
        counters.errors());
    add("tunerd_sweeps_total", "Sweeps that gave an entry.", counters.sweeps());
    add("tunerd_sweep_seconds_total", "Time spent sweeping.",
        counters.sweep_seconds());
    add("tunerd_rejected_candidates_total", "Kernels that sweeps rejected.",
        counters.rejected_candidates());
    add("tunerd_worker_starts_total", "Worker processes started.",
        counters.worker_starts());
    add("tunerd_worker_failures_total",
        "Workers that crashed or had to be killed.",
        counters.worker_failures());
    add("tunerd_saved_gpu_seconds_total",
        "GPU time saved over the heuristic, as jobs have estimated it.",
        1e-6 * static_cast<double>(daemon_.stats().saved_micros.load()));
    add("tunerd_queue_depth", "Sweeps waiting or running.",
        daemon_.queue_depth(), MetricType::Gauge);
    if (const RemoteSync* remote = daemon_.storage().remote()) {
      add("tunerd_remote_hits_total", "Entries taken from the shared tier.",
          remote->adoptions());
      add("tunerd_remote_failures_total",
          "Calls to the shared tier that failed or timed out.",
          remote->tier().failures());
      add("tunerd_remote_rejected_total",
          "Entries of the shared tier that failed their checks.",
          remote->tier().rejections());
    }

    families.push_back({"tunerd_misses_total", "Problems answered with a miss.",
                        MetricType::Counter});
    for (int reason = 1; reason <= v1::MissReason_MAX; ++reason) {
      prometheus::ClientMetric sample =
          Sample(daemon_.stats().misses[reason].load());
      sample.label.push_back(
          {"reason", Name(static_cast<v1::MissReason>(reason))});
      families.back().metric.push_back(std::move(sample));
    }
    return families;
  }

 private:
  // With the labels of dcgm-exporter, so that the two can be joined.
  template <typename Number>
  prometheus::ClientMetric Sample(Number value) const {
    prometheus::ClientMetric sample;
    sample.label = {{"gpu", absl::StrCat(daemon_.device().index)},
                    {"UUID", daemon_.device().uuid}};
    sample.counter.value = sample.gauge.value = static_cast<double>(value);
    return sample;
  }

  const Daemon& daemon_;
};

}  // namespace

MetricsServer::MetricsServer() = default;
MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    const Daemon& daemon, const std::string& address) {
  std::unique_ptr<MetricsServer> server(new MetricsServer);
  try {
    // Each connection holds a thread, even one that never asks.
    server->exposer_ = std::make_unique<prometheus::Exposer>(
        std::vector<std::string>{"listening_ports", address, "num_threads",
                                 "16", "request_timeout_ms", "2000"});
  } catch (const std::exception&) {
    return absl::FailedPreconditionError(absl::StrCat(
        "--metrics: cannot listen on ", address,
        "; it must be an address of this machine, with a free port"));
  }
  server->collector_ = std::make_shared<DaemonCollector>(daemon);
  server->exposer_->RegisterCollectable(server->collector_);
  return server;
}

int MetricsServer::port() const { return exposer_->GetListeningPorts().at(0); }

}  // namespace tunerd
