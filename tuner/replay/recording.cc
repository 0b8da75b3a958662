#include "tuner/replay/recording.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string_view>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "base/units.h"
#include "conv/problem.h"
#include "google/protobuf/util/json_util.h"

namespace tunerd {
namespace {

constexpr uint64_t kMaxRecordingBytes = uint64_t{1} << 30;
constexpr uint64_t kMaxRecordedLineBytes = 64 << 20;

absl::Status TooLarge(absl::string_view what, uint64_t limit) {
  return absl::InvalidArgumentError(
      absl::StrCat(what, " may hold at most ", FormatBytes(limit)));
}

// Reads lines within the limits above, also from a file that has no end.
class LineReader {
 public:
  explicit LineReader(std::istream& input) : input_(input) {}

  // False at the end of the file.
  absl::StatusOr<bool> Next(std::string& line) {
    ++number_;
    line.clear();
    do {
      input_.clear(input_.rdstate() & ~std::ios::failbit);
      input_.getline(block_.data(), std::ssize(block_));
      // The count includes the line's end, if that was reached.
      line.append(block_.data(), input_.gcount() - (input_.good() ? 1 : 0));
      total_ += input_.gcount();
      if (line.size() > kMaxRecordedLineBytes) {
        return TooLarge("a line of a recording", kMaxRecordedLineBytes);
      }
      if (total_ > kMaxRecordingBytes) {
        return TooLarge("a recording", kMaxRecordingBytes);
      }
    } while (input_.rdstate() == std::ios::failbit);  // The block was full.
    if (input_.bad()) return absl::InvalidArgumentError("cannot be read");
    if (line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    return input_.good() || !line.empty();
  }

  int number() const { return number_; }

 private:
  static constexpr std::string_view kByteOrderMark = "\uFEFF";

  std::istream& input_;
  std::array<char, 16384> block_ = {};
  uint64_t total_ = 0;
  int number_ = 0;
};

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
  std::error_code no_size;
  if (std::filesystem::file_size(path, no_size) > kMaxRecordingBytes &&
      !no_size) {
    return Annotate(TooLarge("a recording", kMaxRecordingBytes), path);
  }
  Recording recording;
  LineReader lines(file);
  std::string line;
  absl::Status status = lines.Next(line).status();
  if (status.ok()) status = ParseHeader(line, recording.header);
  while (status.ok() && !header_only) {
    const absl::StatusOr<bool> more = lines.Next(line);
    status = more.status();
    if (!more.value_or(false)) break;
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    status = ParseSweep(line, recording.sweeps.emplace_back());
  }
  RETURN_IF_ERROR(Annotate(status, absl::StrCat(path, ":", lines.number())));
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
