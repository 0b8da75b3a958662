#pragma once

#include <memory>
#include <string>
#include <vector>

#include "host/subprocess.h"
#include "tests/support/support.h"

namespace tunerd {

// A real redis-server on a Unix socket, killed with this object.
class Redis : public TempDir {
 public:
  // Returns once it listens. It begins empty, also after a Kill.
  absl::Status Start(const std::vector<std::string>& flags = {});

  void Kill();
  void Signal(int signal) const { process_->Kill(signal); }

  std::string socket() const { return *this / "redis.sock"; }
  std::string url() const { return "redis+unix://" + socket(); }

 private:
  std::unique_ptr<Subprocess> process_;
};

}  // namespace tunerd
