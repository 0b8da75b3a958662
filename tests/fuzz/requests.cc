// Requests, through the daemon's own handlers and a real cache.
#include "conv/choice.h"
#include "conv/key.h"
#include "conv/problem.h"
#include "server/daemon.h"
#include "tests/fuzz/targets.h"
#include "tuner/replay/recording.h"

namespace tunerd::fuzz {
namespace {

// A daemon that never sweeps, and whose cache holds SampleEntry alone.
class IdleDaemon {
 public:
  IdleDaemon() {
    const DaemonOptions options = {.db = Scratch() / "cache.db",
                                   .socket = Scratch() / "tunerd.sock"};
    *entry_.mutable_key()->mutable_device() =
        ReplayDevice(ReadRecordingHeader(SampleRecording()).value());
    daemon_ =
        Daemon::Create(options, {.replay_file = SampleRecording()}).value();
    daemon_->Stop();
    cache_ = Cache::Open(options.db, {}).value();
    Restore();
  }

  void Restore() {
    EXPECT_OK(cache_->Clear(Parse<v1::ClearRequest>("all: true rules: true")));
    EXPECT_OK(cache_->Put(entry_, {}));
  }

  Daemon& daemon() { return *daemon_; }
  Cache& cache() { return *cache_; }
  const v1::Entry& entry() const { return entry_; }

 private:
  v1::Entry entry_ = SampleEntry();
  std::unique_ptr<Daemon> daemon_;
  std::unique_ptr<Cache> cache_;
};

IdleDaemon& TheDaemon() {
  static IdleDaemon daemon;
  return daemon;
}

std::string KnownProblem() { return SampleProblem().ShortDebugString(); }

Seeds ProblemTexts() {
  return {KnownProblem(),
          R"(pass: PASS_DGRAD dtype: DATA_TYPE_F16 layout: LAYOUT_NHWC
             x { dims: [2, 8, 30] } w { dims: [4, 2, 3] }
             stride: 2 dilation: 3 pad_before: 1 pad_after: 2 groups: 4)",
          R"(api: API_LEGACY pass: PASS_WGRAD dtype: DATA_TYPE_F64
             x { dims: [1, 1, 4, 1, 6] strides: [9, 9, 16, 9, 2] alignment: 8 }
             w { dims: [3, 1, 1, 1, 2] })",
          R"(pass: PASS_FWD dtype: DATA_TYPE_F32
             x { dims: [2, 1, 1, 5] strides: [40, 1, 1, 1] }
             w { dims: [1, 1, 1, 1] strides: [1, 1, 1, 1] }
             y { strides: [1, 1, 1, 2] })"};
}

bool FuzzProblem(const std::string& input) {
  v1::Problem given;
  if (!Decode(input, given)) return false;
  const absl::StatusOr<v1::Problem> problem = Canonicalize(given);
  if (!problem.ok()) return ExpectRefusal(problem.status());
  ExpectCanonical(*problem);
  const v1::Problem& known = SampleEntry().key().problem();
  EXPECT_EQ(ProblemKey(*problem) == ProblemKey(known),
            problem->SerializeAsString() == known.SerializeAsString());
  return true;
}

// The first of the known entry's kernels that keeps `wanted`, or null.
const v1::Candidate* FirstFit(const v1::Constraints& wanted) {
  for (const v1::Candidate& kernel : SampleEntry().ranking()) {
    if ((!wanted.has_max_workspace_bytes() ||
         kernel.workspace_bytes() <= wanted.max_workspace_bytes()) &&
        !(wanted.deterministic() && kernel.notes().nondeterministic())) {
      return &kernel;
    }
  }
  return nullptr;
}

template <typename Request, auto kCall>
bool FuzzBatch(const std::string& input) {
  Request request;
  if (!Decode(input, request)) return false;
  v1::DecideResponse response;
  const auto wait =
      (TheDaemon().daemon().tuner_handler().*kCall)(0, request, response);
  if (!wait.ok()) return ExpectRefusal(wait.status());
  EXPECT_TRUE(
      v1::DecideResponse().ParseFromString(response.SerializeAsString()));
  EXPECT_EQ(response.decisions_size(), request.problems_size());

  v1::Key key;
  *key.mutable_device() = response.device();
  *key.mutable_cudnn() = response.cudnn();
  for (int i = 0; i < response.decisions_size(); ++i) {
    const v1::Decision& decision = response.decisions(i);
    const auto problem = Canonicalize(request.problems(i));
    EXPECT_EQ(decision.outcome() == v1::OUTCOME_ERROR, !problem.ok());
    if (!problem.ok()) continue;
    if (decision.outcome() == v1::OUTCOME_UNSPECIFIED) {
      EXPECT_NE(*wait, nullptr);
      continue;
    }
    *key.mutable_problem() = *problem;
    const v1::Candidate* fit =
        FullKey(key) == FullKey(TheDaemon().entry().key())
            ? FirstFit(request.constraints())
            : nullptr;
    if (decision.has_pick()) {
      EXPECT_EQ(ChoiceKey(decision.pick().choice()),
                fit ? ChoiceKey(fit->choice()) : "none");
    } else {
      EXPECT_EQ(fit, nullptr) << decision.message();
      EXPECT_NE(decision.message(), "");
    }
  }
  return true;
}

template <typename Request>
Seeds BatchSeeds(const std::string& rest) {
  Seeds texts;
  for (const std::string& problem : ProblemTexts()) {
    texts.push_back(absl::StrCat("problems { ", problem, " } ", rest, R"(
        caller { id: "job" cudnn { version { version: 91900 } } }
        constraints { max_workspace_bytes: 4096 deterministic: 1 })"));
  }
  return InBothForms<Request>(texts);
}

std::string KnownFilter() {
  return absl::StrCat(R"(filter { gpu: "Model" min_cudnn: 90000 max_cudnn: 91999
      pass: 1 api: 1 older_than { seconds: 1 nanos: 5 } problem { )",
                      KnownProblem(), " } }");
}

bool FuzzList(const std::string& input) {
  v1::ListEntriesRequest request;
  if (!Decode(input, request)) return false;
  const auto page = TheDaemon().daemon().status_handler().ListEntries(request);
  if (!page.ok()) return ExpectRefusal(page.status());
  EXPECT_LE(page->entries_size(), 1);
  const v1::Filter& filter = request.filter();
  for (const v1::Entry& entry : page->entries()) {
    const v1::Key& key = entry.key();
    EXPECT_GE(key.cudnn().version(), filter.min_cudnn());
    EXPECT_THAT(filter.max_cudnn(),
                testing::AnyOf(0, testing::Ge(key.cudnn().version())));
    EXPECT_THAT(filter.pass(), testing::AnyOf(0, key.problem().pass()));
    EXPECT_THAT(filter.dtype(), testing::AnyOf(0, key.problem().dtype()));
    EXPECT_THAT(filter.api(), testing::AnyOf(0, key.problem().api()));
  }
  return true;
}

bool FuzzClear(const std::string& input) {
  v1::ClearRequest request;
  if (!Decode(input, request)) return false;
  const auto cleared = TheDaemon().daemon().admin_handler().Clear(request);
  const uint64_t gone =
      cleared.ok() && !request.dry_run() ? cleared->entries() : 0;
  EXPECT_EQ(TheDaemon().cache().Count().value() + gone, 1);
  if (gone > 0) TheDaemon().Restore();
  return cleared.ok();
}

bool FuzzPin(const std::string& input) {
  v1::SetPinRequest request;
  if (!Decode(input, request)) return false;
  const bool done = TheDaemon().daemon().admin_handler().SetPin(request).ok();
  const std::vector<v1::Pin> pins = TheDaemon().cache().Pins().value();
  EXPECT_EQ(pins.size(), done ? 1 : 0);
  for (const v1::Pin& pin : pins) {
    EXPECT_EQ(pin.reason(), request.reason());
    EXPECT_THAT(SampleEntry().ranking(),
                testing::Contains(EqualsProto(pin.candidate())));
    EXPECT_OK(TheDaemon().cache().RemovePin(pin.key()));
  }
  return done;
}

bool FuzzDenial(const std::string& input) {
  v1::SetDenialRequest request;
  if (!Decode(input, request)) return false;
  request.DiscardUnknownFields();
  const bool done =
      TheDaemon().daemon().admin_handler().SetDenial(request).ok();
  const std::vector<v1::Denial> denials = TheDaemon().cache().Denials().value();
  EXPECT_EQ(denials.size(), done ? 1 : 0);
  for (const v1::Denial& denial : denials) {
    EXPECT_THAT(denial, EqualsProto(request.denial()));
    EXPECT_OK(TheDaemon().cache().RemoveDenial(denial));
  }
  return done;
}

}  // namespace

std::vector<Target> RequestTargets() {
  return {{"problem", FuzzProblem,
           [] { return InBothForms<v1::Problem>(ProblemTexts()); }},
          {"decide", FuzzBatch<v1::DecideRequest, &TunerHandler::Decide>,
           [] {
             return BatchSeeds<v1::DecideRequest>(
                 "on_miss: 1 max_wait { seconds: 5 } plan_uids { x: 1 }");
           }},
          {"tune", FuzzBatch<v1::TuneRequest, &TunerHandler::Tune>,
           [] {
             return BatchSeeds<v1::TuneRequest>(
                 "effort: 1 budget { seconds: 2 nanos: 1 } again: 0");
           }},
          {"list", FuzzList,
           [] {
             return InBothForms<v1::ListEntriesRequest>(
                 {KnownFilter(), R"(page_size: 5 page_token: "0")"});
           }},
          {"clear", FuzzClear,
           [] {
             return InBothForms<v1::ClearRequest>(
                 {KnownFilter(), "all: 1 dry_run: 1 rules: 1"});
           }},
          {"pin", FuzzPin,
           [] {
             return InBothForms<v1::SetPinRequest>(
                 {absl::StrCat("problem { ", KnownProblem(), R"( }
                cudnn { version: 91900 } choice { engine { index: 2 } } reason: "it's steady")")});
           }},
          {"denial", FuzzDenial, [] {
             return InBothForms<v1::SetDenialRequest>(
                 {R"(denial { api: 1 pass: 1 kernel: 2 spatial_dims: 2
                min_cudnn: 90800 max_cudnn: 91999 reason: "it's wrong" })"});
           }}};
}

}  // namespace tunerd::fuzz
