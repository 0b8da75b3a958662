// The preload library in a process of its own; see fake/torch.h for the steps.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"
#include "conv/choice.h"
#include "tests/client/fake/torch.h"
#include "tests/client/rig.h"

namespace tunerd {

class Preload : public Rig {
 protected:
  // Returns each step's report, and leaves standard error in `said_`.
  std::vector<Words> Job(const std::vector<std::string>& steps) {
    ProcessSpec spec = {.argv = python_, .directory = directory_};
    spec.argv.push_back(framework_);
    spec.argv.insert(spec.argv.end(), steps.begin(), steps.end());
    spec.environment = {
        {"LD_PRELOAD", preload_},
        {"ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0"}};
    const ProcessOutput output = RunAndCapture(spec, kPatience).value();
    said_ = output.err;
    EXPECT_TRUE(output.exit.ok()) << output.exit.Describe() << said_;
    std::vector<Words> reports;
    for (const auto line :
         absl::StrSplit(output.out, '\n', absl::SkipEmpty())) {
      reports.emplace_back(std::string(line));
    }
    reports.resize(steps.size());
    return reports;
  }

  Words Step(const std::string& step) { return Job({step})[0]; }

  // The same with cuDNN alone.
  Words Unaided(const std::string& step) {
    const std::string preload = std::exchange(preload_, "");
    Words report = Step(step);
    preload_ = preload;
    return report;
  }

  // Has later jobs served from an export of the daemon's cache.
  void Freeze() {
    const std::string file = machine_ / "kernels.jsonl";
    const ProcessSpec save = {.argv = {BuildPath("bin/tunerctl"), "export",
                                       file, "--db", daemon_.db()}};
    ASSERT_TRUE(RunAndCapture(save, kPatience).value().exit.ok());
    machine_.Set("TUNERD_FROZEN", file);
  }

  static std::string Tag(const v1::Candidate& candidate) {
    return FormatChoice(v1::PASS_WGRAD, candidate.choice());
  }

  const std::string shim_ = BuildPath("lib/libtunerd_preload.so");
  const v1::Problem graph_ = RigProblem(v1::API_GRAPH);
  std::vector<std::string> python_ = {BuildPath("tests/bin/fake_python")};
  std::string framework_ = BuildPath("tests/client/fake/libfake_torch.so");
  std::string preload_ = shim_;
  std::string directory_;
  std::string said_;
};

}  // namespace tunerd
