// What the tests of the C++ library and of the preload library share.
#pragma once

#include <string>
#include <vector>

#include "tests/client/fake/gpu.h"
#include "tests/host/machine.h"
#include "tests/server/daemon.h"

namespace tunerd {

// Notes of kernels, in text format.
inline constexpr char kTf32Notes[] = "tensor_core: true tf32: true";
inline constexpr char kNondeterministicNotes[] = "nondeterministic: true";
inline constexpr char kPlainNotes[] = "";

// The fake framework's layer, in canonical form.
v1::Problem RigProblem(v1::Api api,
                       const std::string& more = "pass: PASS_WGRAD");

// A legacy kernel of the fake GPU.
v1::Candidate FakeAlgorithm(int id,
                            v1::MathType math_type = v1::MATH_TYPE_DEFAULT);

// `candidate` as a sweep would have timed and verified it.
v1::Candidate Timed(v1::Candidate candidate, double time_us);

// A machine with the fake GPU and, once started, the system's daemon for it.
class Rig : public testing::Test {
 protected:
  Rig();

  void StartDaemon();

  // Stores an entry, and starts the daemon if it has not been started.
  void Seed(const v1::Problem& problem,
            const std::vector<v1::Candidate>& ranking,
            const std::vector<v1::Plan>& plans = {},
            const std::string& more_of_entry = "");

  // The same, with rewrites.
  void SeedRewrites(const v1::Problem& problem,
                    const std::vector<v1::Candidate>& ranking,
                    const std::vector<v1::Candidate>& rewrites,
                    const std::string& more_of_entry = "");

  // A rewrite of RigProblem(API_GRAPH) to channels last, whose inner engine has
  // these notes. It copies all three tensors.
  static v1::Candidate RealRewrite(const std::string& notes, double time_us);

  // The last kernel with these notes, and with or without workspace, that the
  // real cuDNN suggests for RigProblem(API_GRAPH). So it is not the heuristic's
  // own pick.
  static v1::Candidate RealEngine(const std::string& notes, bool workspace);

  // Marks a kernel from RealEngine as compiled, and returns its stored plan.
  static v1::Plan Compile(v1::Candidate& candidate);

  TestMachine machine_;
  DaemonProcess daemon_;

 private:
  bool started_ = false;
};

}  // namespace tunerd
