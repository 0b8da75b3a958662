#include "tuner/replay/recorder.h"

#include <filesystem>
#include <fstream>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "conv/choice.h"
#include "conv/key.h"
#include "google/protobuf/util/json_util.h"
#include "google/protobuf/util/message_differencer.h"
#include "tuner/protocol.h"
#include "tuner/replay/recording.h"

namespace tunerd {
namespace {

using ::google::protobuf::util::MessageDifferencer;

absl::Status AppendLine(const std::string& path,
                        const google::protobuf::Message& message) {
  std::string line;
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  const bool printed =
      google::protobuf::util::MessageToJsonString(message, &line, options).ok();
  std::ofstream file(path, std::ios::app);
  if (printed && file << line + "\n" << std::flush) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot write the recording " + path);
}

// Every older recording is a valid newer one. It is marked as such before it
// gains rewrites, which an older tunerd would misread.
void RaiseFormat(const std::string& path) {
  constexpr std::string_view kField = "\"tunerd_recording\":";
  std::fstream file(path);
  std::string header;
  std::getline(file, header);
  const size_t digit = header.find('1', header.find(kField));
  if (digit == std::string::npos) return;
  file.seekp(static_cast<std::streamoff>(digit)) << kRecordingFormat;
}

class Recorder : public Runner {
 public:
  Recorder(Runner& inner, std::string path)
      : inner_(inner), path_(std::move(path)) {}

  absl::StatusOr<worker::Result> Do(const worker::Step& step,
                                    absl::Duration timeout) override {
    // A sweep that lost its worker at the end is never closed.
    if (step.has_open() &&
        !MessageDifferencer::Equals(step.open().problem(), sweep_.problem())) {
      RETURN_IF_ERROR(Flush());
    }
    absl::StatusOr<worker::Result> result = inner_.Do(step, timeout);
    if (result.ok()) {
      Note(step, *result);
    } else if (step.has_run() && IsKernelsFault(result.status())) {
      *Kernel(step.run()).mutable_error() = ToError(result.status());
    }
    if (step.has_close()) RETURN_IF_ERROR(Flush());
    return result;
  }

  absl::Time Now() const override { return inner_.Now(); }

 private:
  static bool IsKernelsFault(const absl::Status& status) {
    return absl::IsAborted(status) || absl::IsDeadlineExceeded(status) ||
           absl::IsInternal(status);
  }

  void Note(const worker::Step& step, const worker::Result& result) {
    if (step.has_open()) {
      *sweep_.mutable_problem() = step.open().problem();
      *sweep_.mutable_memory() = result.memory();
    } else if (step.has_list()) {
      NoteList(step.list(), result.offers());
    } else if (step.has_run()) {
      *Kernel(step.run()).mutable_first_run() = result.first_run();
      // The error of an earlier try was not the kernel's.
      Kernel(step.run()).clear_error();
    } else if (step.has_compare()) {
      *Kernel(step.compare().choice()).mutable_comparison() = result.verdict();
    } else if (step.has_verify()) {
      *Kernel(step.verify()).mutable_verdict() = result.verdict();
    } else if (step.has_time()) {
      const worker::Timings& timings = result.timings();
      for (int i = 0; i < timings.samples_size(); ++i) {
        Kernel(step.time().choices(i))
            .mutable_samples()
            ->MergeFrom(timings.samples(i));
      }
      sweep_.set_disturbed(sweep_.disturbed() || timings.disturbed());
    }
  }

  void NoteList(const worker::List& question, const worker::Offers& answer) {
    worker::RecordedList& list = *sweep_.add_lists();
    *list.mutable_list() = question;
    for (const worker::Offer& offer : answer.offers()) {
      const auto [it, added] =
          offers_.try_emplace(offer.SerializeAsString(), sweep_.offers_size());
      if (added) *sweep_.add_offers() = offer;
      list.add_offers(it->second);
    }
  }

  worker::RecordedKernel& Kernel(const v1::Choice& choice) {
    const auto [it, added] =
        kernels_.try_emplace(ChoiceKey(choice), sweep_.kernels_size());
    if (added) *sweep_.add_kernels()->mutable_choice() = choice;
    return *sweep_.mutable_kernels(it->second);
  }

  absl::Status Flush() {
    const worker::Sweep sweep = std::exchange(sweep_, {});
    offers_.clear();
    kernels_.clear();
    return sweep.has_problem() ? AppendLine(path_, sweep) : absl::OkStatus();
  }

  Runner& inner_;
  const std::string path_;
  worker::Sweep sweep_;
  // Indices into sweep_.
  absl::flat_hash_map<std::string, int> offers_, kernels_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> NewRecorder(
    Runner& inner, const std::string& path, const v1::DeviceModel& device,
    const v1::CudnnVersion& cudnn) {
  worker::Header header;
  header.set_tunerd_recording(kRecordingFormat);
  *header.mutable_device() = device;
  *header.mutable_cudnn() = cudnn;
  std::error_code absent;
  if (std::filesystem::file_size(path, absent) == 0 || absent) {
    RETURN_IF_ERROR(AppendLine(path, header));
  }
  const absl::StatusOr<worker::Header> found = ReadRecordingHeader(path);
  if (!found.ok()) {
    return absl::FailedPreconditionError(found.status().message());
  }
  header.set_tunerd_recording(found->tunerd_recording());
  if (!MessageDifferencer::Equals(*found, header)) {
    return absl::FailedPreconditionError(absl::StrCat(
        path, " is a recording of another GPU or cuDNN; name a new file"));
  }
  if (found->tunerd_recording() < kRecordingFormat) RaiseFormat(path);
  return std::make_unique<Recorder>(inner, path);
}

}  // namespace tunerd
