// Real tunerd processes for tests.
#pragma once

#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/rpc/connection.h"
#include "host/subprocess.h"
#include "tests/server/script.h"
#include "tests/support/support.h"

namespace tunerd {

// Longer than anything takes that does not hang.
inline constexpr absl::Duration kPatience = absl::Seconds(60);

// The folder of a scripted worker, with what tests do to it.
class Stage : public TempDir {
 public:
  static std::string Worker();

  void Set(Cue cue, bool on = true) const;

  // The batch sizes of the problems that workers have opened, in order.
  std::vector<int> Opened() const;
  // Waits until there are `count` of them.
  bool AwaitOpened(int count) const;
  // The process ids of all the workers that have started.
  std::vector<int> Workers() const;

  // Makes a folder that the scripted worker loads as that cuDNN, for CUDA 13.
  std::string InstallCudnn(int version) const;
};

// A tunerd with its files in a temporary folder, killed with this object.
class DaemonProcess : public Stage {
 public:
  // Returns once it answers; otherwise the error holds its exit status and log.
  //
  // It is a system daemon unless `flags` has --user. Without --device it has
  // the scripted worker and, without --cudnn-dir, cuDNN 9.19.0. --socket and
  // --db replace those in the folder.
  absl::Status Start(std::vector<std::string> flags = {});

  // Signals it, and waits for its end.
  ProcessExit Stop(int signal = SIGTERM);
  // Stops it if it runs, and starts it with the same flags.
  absl::Status Restart();

  const std::string& socket() const { return socket_; }
  const std::string& db() const { return db_; }
  Subprocess& process() const { return *process_; }
  Connection& connection() const { return *connection_; }

  // Fails the test if there is no answer.
  v1::GetStatusResponse status() const;
  // What it has written to standard error since it was last started.
  std::string log() const;

  // Changes to its environment, and a command to run it under, for Start.
  std::map<std::string, std::optional<std::string>> environment;
  std::vector<std::string> wrapper;

 private:
  std::string socket_ = *this / "tunerd.sock";
  std::string db_ = *this / "cache.db";
  std::vector<std::string> flags_;
  std::unique_ptr<Subprocess> process_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace tunerd
