#include "tuner/replay/recording.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "base/status.h"
#include "conv/problem.h"
#include "google/protobuf/util/json_util.h"

namespace tunerd {
namespace {

absl::Status ParseLine(const std::string& line,
                       google::protobuf::Message& message) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (google::protobuf::util::JsonStringToMessage(line, &message, options)
          .ok()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("not a line of a tunerd recording");
}

absl::Status ParseHeader(const std::string& line, worker::Header& header) {
  RETURN_IF_ERROR(ParseLine(line, header));
  if (header.tunerd_recording() < 1) {
    return absl::InvalidArgumentError("not a tunerd recording");
  }
  if (header.tunerd_recording() > kRecordingFormat) {
    return absl::InvalidArgumentError(absl::StrCat("a recording of format ",
                                                   header.tunerd_recording(),
                                                   " needs a newer tunerd"));
  }
  return absl::OkStatus();
}

bool HasPlausibleTimes(const worker::RecordedKernel& kernel) {
  const auto plausible = [](double us) { return us >= 0 && us < 1e12; };
  const worker::FirstRun& first = kernel.first_run();
  return plausible(first.gpu_us()) && plausible(first.slack_us()) &&
         plausible(kernel.samples().host_us()) &&
         std::ranges::all_of(kernel.samples().gpu_us(), [&](double us) {
           return us > 0 && plausible(us);
         });
}

absl::Status ParseSweep(const std::string& line, worker::Sweep& sweep) {
  RETURN_IF_ERROR(ParseLine(line, sweep));
  ASSIGN_OR_RETURN(*sweep.mutable_problem(), Canonicalize(sweep.problem()));
  if (!std::ranges::all_of(sweep.kernels(), HasPlausibleTimes)) {
    return absl::InvalidArgumentError("a kernel has a time that cannot be");
  }
  for (const worker::RecordedList& list : sweep.lists()) {
    for (const int index : list.offers()) {
      if (index < 0 || index >= sweep.offers_size()) {
        return absl::InvalidArgumentError(
            "a list names an offer that is absent");
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Recording> Read(const std::string& path, bool header_only) {
  std::ifstream file(path);
  if (!file) {
    return absl::NotFoundError(absl::StrCat("cannot read the recording ", path,
                                            ": ", std::strerror(errno)));
  }
  Recording recording;
  std::string line;
  std::getline(file, line);
  RETURN_IF_ERROR(Annotate(ParseHeader(line, recording.header), path + ":1"));
  for (int number = 2; !header_only && std::getline(file, line); ++number) {
    RETURN_IF_ERROR(Annotate(ParseSweep(line, recording.sweeps.emplace_back()),
                             absl::StrCat(path, ":", number)));
  }
  return recording;
}

}  // namespace

absl::StatusOr<Recording> ReadRecording(const std::string& path) {
  return Read(path, false);
}

absl::StatusOr<worker::Header> ReadRecordingHeader(const std::string& path) {
  ASSIGN_OR_RETURN(const Recording recording, Read(path, true));
  return recording.header;
}

v1::DeviceModel ReplayDevice(const worker::Header& header) {
  v1::DeviceModel device = header.device();
  device.set_name("Replay of " + device.name());
  return device;
}

}  // namespace tunerd
