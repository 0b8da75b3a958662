#include "tests/client/ctl/fixture.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "conv/list/csv.h"
#include "host/files.h"
#include "host/paths.h"

namespace tunerd {

Tunerctl::Tunerctl() {
  machine_.Set("MOCK_NVML_GPUS", kScriptedUuid);
  machine_.Set("LD_LIBRARY_PATH", MockNvmlFolder() + ":" + InstallCudnn(91900));
  machine_.Set(kScriptVariable, own_.path());
  machine_.WriteScript("bin/python3", "exit 1");
  // tunerctl starts the tunerd that is beside it.
  std::filesystem::copy_file(BuildPath("bin/tunerctl"),
                             machine_ / "bin/tunerctl");
  machine_.WriteScript("bin/tunerd",
                       absl::StrFormat("echo $$ >> '%s'\n"
                                       "case \"$*\" in *replay:*) ;;\n"
                                       "  *) set -- \"$@\" --worker '%s' ;;\n"
                                       "esac\n"
                                       "exec '%s' \"$@\"",
                                       machine_ / "pids", Stage::Worker(),
                                       BuildPath("bin/tunerd")));
}

Tunerctl::~Tunerctl() { StopOwnDaemons(); }

ProcessOutput Tunerctl::Run(Words arguments, ProcessSpec spec) const {
  arguments.insert(arguments.begin(), machine_ / "bin/tunerctl");
  spec.argv = std::move(arguments);
  const absl::StatusOr<ProcessOutput> output = RunAndCapture(spec, kPatience);
  EXPECT_OK(output);
  return output.value_or(ProcessOutput{.exit = {.code = -1}});
}

ProcessOutput Tunerctl::Expect(int code, const Words& arguments) const {
  ProcessOutput output = Run(arguments);
  EXPECT_EQ(output.exit.code, code) << testing::PrintToString(arguments) << "\n"
                                    << output.out << output.err;
  return output;
}

Words Tunerctl::Field(const std::string& field, int code,
                      Words arguments) const {
  arguments.insert(arguments.end(), {"--format", "csv"});
  const std::string csv = Expect(code, arguments).out;
  CsvReader reader(csv);
  const Words header = reader.Read(',').value();
  const size_t index = std::ranges::find(header, field) - header.begin();
  Words values;
  while (reader.FindRecord()) values.push_back(reader.Read(',')->at(index));
  return values;
}

std::string Tunerctl::List(const std::vector<int>& batches) const {
  std::string text = "name,dtype,input,out_channels,kernel,pass\n";
  for (const int batch : batches) {
    absl::StrAppendFormat(&text, "b%d,f32,%dx4x9x9,8,3,fwd\n", batch, batch);
  }
  return machine_.Write("list.csv", text);
}

std::string Tunerctl::InstallCudnn(int version) const {
  const std::string name = absl::StrCat("cudnn-", version);
  const std::string folder = machine_.InstallCudnn(name, version);
  machine_.Write(name + "/libcudnn.so.9", absl::StrCat(version));
  return Canonical(folder);
}

absl::Status Tunerctl::StartSystemDaemon(Words flags) {
  std::filesystem::create_directories(SystemRuntimeDir());
  std::filesystem::create_directories(ParentFolder(SystemDb()));
  flags.insert(flags.end(),
               {"--socket", SystemSocket(kScriptedUuid), "--db", SystemDb()});
  return system_.Start(flags);
}

void Tunerctl::StopOwnDaemons() const {
  for (const pid_t pid : OwnDaemons()) {
    // The number may have gone to another process since.
    const std::string command =
        FileBytes(absl::StrCat("/proc/", pid, "/cmdline"));
    if (!absl::StrContains(command, machine_.path())) continue;
    kill(pid, SIGTERM);
    EXPECT_TRUE(BecomesTrue([&] { return !IsRunning(pid); }));
  }
}

std::vector<pid_t> Tunerctl::OwnDaemons() const {
  std::ifstream file(machine_ / "pids");
  return {std::istream_iterator<pid_t>(file), std::istream_iterator<pid_t>()};
}

}  // namespace tunerd
