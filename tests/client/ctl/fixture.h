// Runs the real tunerctl on a make-believe machine.
#pragma once

#include <string>
#include <vector>

#include "tests/host/machine.h"
#include "tests/server/daemon.h"

namespace tunerd {

using Words = std::vector<std::string>;

// The machine has the scripted worker's GPU, no Python, and cuDNN 9.19.0 in the
// system's folders. The daemons that tunerctl starts end with the test.
class Tunerctl : public ::testing::Test {
 protected:
  Tunerctl();
  ~Tunerctl() override;

  ProcessOutput Run(Words arguments, ProcessSpec spec = {}) const;

  // Fails the test unless the run ends with `code`.
  ProcessOutput Expect(int code, const Words& arguments) const;

  // The same with --format csv; returns `field` of each row.
  Words Field(const std::string& field, int code, Words arguments) const;

  // A list of forward passes with these batch sizes, named "b<size>".
  std::string List(const std::vector<int>& batches) const;

  // A folder that both tunerctl and the scripted worker take for that cuDNN.
  std::string InstallCudnn(int version) const;

  // Starts `system_` on the system's paths.
  absl::Status StartSystemDaemon(Words flags = {});

  // How many daemons tunerctl has started.
  size_t OwnDaemonsStarted() const { return OwnDaemons().size(); }
  void StopOwnDaemons() const;

  TestMachine machine_;
  Stage own_;  // Directs the workers of the daemons that tunerctl starts.
  DaemonProcess system_;

 private:
  std::vector<pid_t> OwnDaemons() const;
};

}  // namespace tunerd
