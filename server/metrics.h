#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace tunerd {

class Daemon;

// Serves a daemon's counters to Prometheus, at http://<address>/metrics.
class MetricsServer {
 public:
  // `address` is HOST:PORT; with port 0 the system chooses one.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(
      const Daemon& daemon, const std::string& address);

  ~MetricsServer();

  int port() const;

 private:
  MetricsServer();

  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
};

}  // namespace tunerd
