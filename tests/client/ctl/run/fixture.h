// Runs tunerctl on a job that leaves a prepared log.
#pragma once

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "client/job/job_log.h"
#include "conv/list/problem_list.h"
#include "host/files.h"
#include "tests/client/ctl/fixture.h"

namespace tunerd {

class RunJob : public Tunerctl {
 protected:
  // Any library will do for the preload library, and a shell can load this one
  // also in a build with sanitizers.
  RunJob() {
    link_map* libm = nullptr;
    dlinfo(dlopen("libm.so.6", RTLD_LAZY), RTLD_DI_LINKMAP, &libm);
    machine_.MakeFolder("lib");
    std::filesystem::create_symlink(libm->l_name, preload_);
    machine_.Set("ASAN_OPTIONS", "verify_asan_link_order=0");
    machine_.MakeFolder("log");
  }

  // Adds to what `job_` will leave in its folder.
  void Decide(int batch, const std::string& how,
              v1::Pass pass = SampleProblem().pass()) const {
    auto record = Parse<job::Record>(how + " seconds: 0.25");
    *record.mutable_problem() = SampleProblem(batch);
    record.mutable_problem()->set_pass(pass);
    record.set_gpu_uuid(kScriptedUuid);
    record.mutable_cudnn()->mutable_version()->set_version(91900);
    record.mutable_cudnn()->set_dir(Canonical(machine_ / "cudnn-91900"));
    JobLog(machine_ / "log").Append(record);
  }

  // The count of each case that --save-shapes writes for `job_`.
  std::vector<int64_t> SavedCounts() const {
    const std::string file = machine_ / "shapes.csv";
    Expect(0, {"run", "--save-shapes", file, "--", job_});
    const ProblemList list = ParseProblemList(FileBytes(file)).value();
    std::vector<int64_t> counts(list.cases.size());
    std::ranges::transform(list.cases, counts.begin(), &Case::count);
    return counts;
  }

  std::string Variable(const std::string& name, Words flags = {}) const {
    flags.insert(flags.end(), {"run", "--", "printenv", name});
    return std::string(absl::StripTrailingAsciiWhitespace(Run(flags).out));
  }

  const std::string preload_ =
      Canonical(machine_.path()) + "/lib/libtunerd_preload.so";
  const std::string job_ = machine_.WriteScript(
      "job", "cp '" + machine_ / "log/decisions" + "' \"$TUNERD_JOB_DIR\"");
};

}  // namespace tunerd
