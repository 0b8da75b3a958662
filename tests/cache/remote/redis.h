#pragma once

#include <memory>
#include <string>
#include <vector>

#include "host/subprocess.h"
#include "tests/support/support.h"

namespace tunerd {

int FreeLoopbackPort();

// A real redis-server on a Unix socket, killed with this object.
class Redis : public TempDir {
 public:
  // Returns once it listens. It begins empty, also after a Kill.
  absl::Status Start(const std::vector<std::string>& flags = {});

  // Runs one command with redis-cli, and returns what that prints.
  std::string Command(std::vector<std::string> words) const;

  void Kill();
  void Signal(int signal) const { process_->Kill(signal); }

  std::string socket() const { return *this / "redis.sock"; }
  std::string url() const { return "redis+unix://" + socket(); }

 private:
  std::unique_ptr<Subprocess> process_;
};

}  // namespace tunerd
