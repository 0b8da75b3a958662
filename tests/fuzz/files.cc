// What tunerd's own programs wrote, and something else may have changed.
#include <sys/socket.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <sstream>

#include "absl/container/flat_hash_set.h"
#include "base/unique_fd.h"
#include "client/job/job_log.h"
#include "conv/choice.h"
#include "conv/export.h"
#include "conv/key.h"
#include "google/protobuf/stubs/logging.h"
#include "tests/fuzz/targets.h"
#include "tuner/protocol.h"
#include "tuner/replay/player.h"
#include "tuner/search/sweep.h"

namespace tunerd::fuzz {
namespace {

std::string Contents(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

void ExpectServable(const v1::Entry& entry) {
  absl::flat_hash_set<std::string> seen;
  for (const v1::Failure& failure : entry.failures()) {
    seen.insert(ChoiceKey(failure.choice()));
  }
  for (const v1::Candidate& kernel : entry.ranking()) {
    EXPECT_TRUE(seen.insert(ChoiceKey(kernel.choice())).second)
        << "failed, or ranked twice: " << kernel.ShortDebugString();
    const double time = kernel.timing().time_us();
    EXPECT_TRUE(std::isfinite(time) && time >= 0) << kernel.ShortDebugString();
  }
}

bool FuzzRecording(const std::string& input) {
  const absl::StatusOr<Recording> recording =
      ReadRecording(Scratch().Write("input.replay", input));
  if (!recording.ok()) return ExpectRefusal(recording.status());
  Player player(*recording);
  bool ranked = false;
  for (const worker::Sweep& sweep : recording->sweeps) {
    ExpectCanonical(sweep.problem());
    v1::Key key;
    *key.mutable_device() = ReplayDevice(recording->header);
    *key.mutable_cudnn() = recording->header.cudnn();
    *key.mutable_problem() = sweep.problem();
    const auto result =
        Sweep(player, key,
              {.effort = v1::EFFORT_DEEP, .budget = absl::Milliseconds(5)});
    if (!result.ok()) continue;
    ExpectServable(result->entry);
    ranked |= !result->entry.ranking().empty();
  }
  return ranked;
}

// The export that `text` holds, written anew.
absl::StatusOr<std::string> Rewritten(const std::string& text) {
  std::istringstream stream(text);
  std::string rewritten;
  RETURN_IF_ERROR(ReadExport(stream, "input", [&](const v1::ExportLine& line) {
    if (line.has_entry()) {
      ExpectCanonical(line.entry().key().problem());
      ExpectServable(line.entry());
    }
    const absl::StatusOr<std::string> json = FormatExportLine(line);
    EXPECT_OK(json);
    rewritten += json.value_or("");
    return absl::OkStatus();
  }));
  return rewritten;
}

bool FuzzExport(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  const absl::StatusOr<std::string> once = Rewritten(input);
  if (!once.ok()) return ExpectRefusal(once.status());
  const absl::StatusOr<std::string> twice = Rewritten(*once);
  EXPECT_OK(twice);
  EXPECT_EQ(twice.value_or(""), *once);
  return true;
}

Seeds ExportSeeds() {
  const v1::Entry& entry = SampleEntry();
  auto plan = Parse<v1::Plan>(R"(uids { x: 1 w: 2 y: 3 } json: "{}")");
  *plan.mutable_choice() = entry.ranking(0).choice();
  v1::ExportLine pin;
  *pin.mutable_pin()->mutable_key() = entry.key();
  *pin.mutable_pin()->mutable_candidate() = entry.ranking(0);
  const auto denial = Parse<v1::ExportLine>(
      R"(denial { api: 1 pass: 1 kernel: 2 reason: "wrong" })");
  Seeds seeds;
  for (const v1::ExportLine& line : {ExportOf(entry, {plan}), pin, denial}) {
    seeds.push_back(FormatExportLine(ExportHeader()).value() +
                    FormatExportLine(line).value() +
                    FormatExportLine(ExportEnd()).value());
  }
  seeds.push_back(Contents(SourcePath("tests/cache/fixtures/export-2.jsonl")));
  return seeds;
}

// A socket whose peer has sent something and gone.
UniqueFd SocketAfter(absl::FunctionRef<void(int peer)> send) {
  int ends[2] = {-1, -1};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  const UniqueFd peer(ends[1]);
  send(peer.get());
  return UniqueFd(ends[0]);
}

bool FuzzFrames(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  const UniqueFd socket = SocketAfter([&](int peer) {
    EXPECT_EQ(write(peer, input.data(), input.size()), std::ssize(input));
  });
  for (bool any = false;; any = true) {
    worker::Result result, again;
    const absl::Status status =
        ReceiveMessage(socket.get(), absl::ZeroDuration(), result);
    if (!status.ok()) {
      EXPECT_EQ(status.code(), absl::StatusCode::kAborted);
      return any;
    }
    EXPECT_FALSE(FromError(result.error()).ok());
    const UniqueFd echo =
        SocketAfter([&](int peer) { EXPECT_OK(SendMessage(peer, result)); });
    EXPECT_OK(ReceiveMessage(echo.get(), absl::ZeroDuration(), again));
    EXPECT_EQ(again.SerializeAsString(), result.SerializeAsString());
  }
}

Seeds FrameSeeds() {
  const UniqueFd socket = SocketAfter([](int peer) {
    for (const char* text : {R"(error { code: 13 message: "no" })",
                             "timings { samples { gpu_us: [1, 2] } }",
                             "memory { free_bytes: 5 }"}) {
      EXPECT_OK(SendMessage(peer, Parse<worker::Result>(text)));
    }
  });
  std::string frames(256, '\0');
  frames.resize(read(socket.get(), frames.data(), frames.size()));
  return {frames};
}

job::Record SampleRecord() {
  auto record = Parse<job::Record>(
      R"(gpu_uuid: "GPU-1" outcome: OUTCOME_HIT seconds: 0.5)");
  *record.mutable_problem() = SampleEntry().key().problem();
  return record;
}

// Whatever the log holds, it costs no later record.
bool FuzzJobLog(const std::string& input) {
  const google::protobuf::LogSilencer quiet;
  Scratch().Write("decisions", input);
  const std::vector<job::Record> before = ReadJobLog(Scratch().path()).value();
  for (const job::Record& record : before) ExpectCanonical(record.problem());
  JobLog(Scratch().path()).Append(SampleRecord());
  const std::vector<job::Record> after = ReadJobLog(Scratch().path()).value();
  // The new record may fill a gap, and so uncover others behind it.
  EXPECT_THAT(after.at(before.size()), EqualsProto(SampleRecord()));
  return !before.empty();
}

Seeds JobLogSeeds() {
  const std::string path = Scratch().Write("decisions", "");
  for (int i = 0; i < 2; ++i) JobLog(Scratch().path()).Append(SampleRecord());
  return {Contents(path).substr(0, 1024)};  // The rest is zeros.
}

}  // namespace

std::vector<Target> FileTargets() {
  return {{"recording", FuzzRecording,
           [] { return Seeds{Contents(SampleRecording())}; }},
          {"export", FuzzExport, ExportSeeds},
          {"frames", FuzzFrames, FrameSeeds},
          {"job_log", FuzzJobLog, JobLogSeeds}};
}

}  // namespace tunerd::fuzz
