#include "server/rpc/reactors.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "grpcpp/alarm.h"
#include "server/rpc/requests.h"
#include "server/rpc/tuner_handler.h"

namespace tunerd {
namespace {

constexpr absl::Duration kDefaultWait = absl::Seconds(60);
constexpr absl::Duration kLongestWait = absl::Hours(24);

// What all open calls may hold together. A quarter of it is kept for small
// calls, so that a user's unread streams do not shut out that user's jobs.
constexpr int64_t kMaxCallBytes = 128 << 20;
constexpr int64_t kSmallCallBytes = 64 << 10;
// Estimates of what is held besides the bytes of the request and the reply.
constexpr int64_t kBytesPerCall = 16 << 10;
constexpr int64_t kBytesPerStreamedMessage = 256;
constexpr int64_t kBytesPerAwaitedSweep = 2 << 10;

// For the calls that may wait for the disk.
constexpr int kReadingThreads = 4;
constexpr int kMaxQueuedCalls = 512;

absl::StatusOr<grpc::Slice> Flatten(const grpc::ByteBuffer& buffer) {
  grpc::Slice bytes;
  if (buffer.DumpToSingleSlice(&bytes).ok()) return bytes;
  return absl::InvalidArgumentError("the request is missing");
}

absl::string_view BytesOf(const grpc::Slice& slice) {
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

template <typename Request>
absl::StatusOr<Request> FromBuffer(const grpc::ByteBuffer& buffer) {
  ASSIGN_OR_RETURN(const grpc::Slice bytes, Flatten(buffer));
  Request request;
  RETURN_IF_ERROR(ParseRequest(BytesOf(bytes), request));
  return request;
}

grpc::ByteBuffer ToBuffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

// Ends early enough for the answer to arrive before the call's deadline.
absl::Duration AllowedWait(const grpc::CallbackServerContext& context,
                           const v1::DecideRequest& request) {
  const absl::Duration left =
      std::clamp(absl::FromChrono(context.deadline()) - Clock::Wall().Now(),
                 absl::ZeroDuration(), kLongestWait);
  return std::min(
      request.has_max_wait() ? FromProto(request.max_wait()) : kDefaultWait,
      left - std::min(left / 5, absl::Milliseconds(250)));
}

// What a call holds until the client has read its last reply or has gone: its
// connection, and a part of its user's share of memory.
class CallAccount {
 public:
  CallAccount(ConnectionTable::Call peer, std::shared_ptr<FairShare> call_bytes)
      : peer_(std::move(peer)), call_bytes_(std::move(call_bytes)) {}
  CallAccount(const CallAccount&) = delete;
  CallAccount& operator=(const CallAccount&) = delete;
  ~CallAccount() {
    if (bytes_ > 0) call_bytes_->GiveBack(user(), bytes_);
  }

  uid_t user() const { return peer_->user; }

  // `known` has the decisions that need no sweep. Sending each
  // adds `envelope_bytes`.
  absl::Status Charge(const grpc::ByteBuffer& request,
                      const v1::DecideResponse& known,
                      int64_t envelope_bytes = 0) {
    int64_t bytes = kBytesPerCall + static_cast<int64_t>(request.Length() +
                                                         known.ByteSizeLong());
    for (const v1::Decision& decision : known.decisions()) {
      bytes += envelope_bytes;
      if (decision.outcome() == v1::OUTCOME_UNSPECIFIED) {
        bytes += kBytesPerAwaitedSweep;
      }
    }
    return Charge(bytes);
  }

  absl::Status Charge(int64_t bytes) {
    if (!call_bytes_->Take(user(), bytes,
                           bytes > kSmallCallBytes ? kMaxCallBytes / 4 : 0)) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the open calls of user ", user(),
          " hold that user's share of the daemon's memory; read their replies "
          "or cancel them, and ask again"));
    }
    bytes_ += bytes;
    return absl::OkStatus();
  }

 private:
  const ConnectionTable::Call peer_;
  const std::shared_ptr<FairShare> call_bytes_;
  int64_t bytes_ = 0;
};

// A reply that keeps its call's account until gRPC has let go of its bytes.
grpc::ByteBuffer ToBuffer(std::string bytes,
                          std::unique_ptr<CallAccount> account) {
  using Held = std::pair<std::string, std::unique_ptr<CallAccount>>;
  auto* held = new Held(std::move(bytes), std::move(account));
  const grpc::Slice slice(
      held->first.data(), held->first.size(),
      [](void* each) { delete static_cast<Held*>(each); }, held);
  return {&slice, 1};
}

// A Decide call that waits for sweeps.
class DecideReactor : public grpc::ServerUnaryReactor, PendingCall::Listener {
 public:
  DecideReactor(std::unique_ptr<CallAccount> account,
                std::shared_ptr<PendingCall> call, v1::DecideResponse known,
                grpc::ByteBuffer& reply)
      : account_(std::move(account)),
        reply_(reply),
        response_(std::move(known)),
        call_(std::move(call)) {}

  void Start(absl::Duration allowed_wait) {
    call_->Start(*this);
    alarm_.Set(FromNow(allowed_wait), [weak = std::weak_ptr(call_)](bool rang) {
      if (const auto alive = weak.lock(); alive && rang) alive->GiveUp();
    });
  }

 private:
  void Begun(int) override {}
  void Decided(int index, v1::Decision decision) override {
    *response_.mutable_decisions(index) = std::move(decision);
  }
  void Finished() override {
    reply_ = ToBuffer(std::exchange(response_, {}).SerializeAsString());
    Finish(grpc::Status::OK);
  }

  void OnCancel() override { call_->GiveUp(); }
  void OnDone() override { delete this; }

  const std::unique_ptr<CallAccount> account_;
  grpc::ByteBuffer& reply_;
  v1::DecideResponse response_;
  const std::shared_ptr<PendingCall> call_;
  grpc::Alarm alarm_;
};

class TuneReactor : public grpc::ServerWriteReactor<grpc::ByteBuffer>,
                    PendingCall::Listener {
 public:
  TuneReactor(ConnectionTable::Call peer,
              const std::shared_ptr<FairShare>& call_bytes)
      : account_(std::move(peer), call_bytes) {}

  // The caller must finish the call if this fails.
  absl::Status Start(TunerHandler& handler, const grpc::ByteBuffer& bytes) {
    ASSIGN_OR_RETURN(const auto request, FromBuffer<v1::TuneRequest>(bytes));
    v1::DecideResponse known;
    ASSIGN_OR_RETURN(auto call, handler.Tune(account_.user(), request, known));
    RETURN_IF_ERROR(account_.Charge(bytes, known, kBytesPerStreamedMessage));
    call_ = std::move(call);
    *blank_.mutable_device() = known.device();
    *blank_.mutable_cudnn() = known.cudnn();
    for (int index = 0; index < known.decisions_size(); ++index) {
      if (known.decisions(index).outcome() != v1::OUTCOME_UNSPECIFIED) {
        Send(index, known.mutable_decisions(index));
      }
    }
    if (call_ != nullptr) {
      call_->Start(*this);
    } else {
      EndStream();
    }
    return absl::OkStatus();
  }

 private:
  void Begun(int index) override { Send(index, nullptr); }
  void Decided(int index, v1::Decision decision) override {
    Send(index, &decision);
  }
  void Finished() override { EndStream(); }

  void OnWriteDone(bool ok) override {
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      writing_ = false;
      broken_ = !ok;
    });
  }
  void OnCancel() override {
    if (call_ != nullptr) call_->GiveUp();
  }
  void OnDone() override { delete this; }

  void Send(int index, v1::Decision* decision) {
    v1::TuneResponse message = blank_;
    message.set_index(index);
    if (decision != nullptr) message.mutable_decision()->Swap(decision);
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      outbox_.push_back(message.SerializeAsString());
    });
  }

  void EndStream() {
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { ended_ = true; });
  }

  // Makes `change`, then starts the next write or finishes. gRPC is called
  // without the lock, since it may delete the reactor.
  template <typename Change>
  void Update(const Change& change) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    absl::ReleasableMutexLock lock(&mutex_);
    change();
    if (writing_) return;
    if (broken_) outbox_.clear();
    if (!outbox_.empty()) {
      writing_ = true;
      written_ = ToBuffer(outbox_.front());
      outbox_.pop_front();
      lock.Release();
      StartWrite(&written_);
    } else if (ended_) {
      lock.Release();
      Finish(grpc::Status::OK);
    }
  }

  CallAccount account_;
  std::shared_ptr<PendingCall> call_;
  v1::TuneResponse blank_;
  grpc::ByteBuffer written_;  // gRPC's while `writing_`.

  absl::Mutex mutex_;
  std::deque<std::string> outbox_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

class QueuedReactor : public grpc::ServerUnaryReactor {
 public:
  QueuedReactor(ConnectionTable::Call peer,
                const std::shared_ptr<FairShare>& call_bytes,
                const grpc::ByteBuffer& request, grpc::ByteBuffer& reply)
      : account_(std::move(peer), call_bytes),
        request_(request),
        reply_(reply) {}

  // The caller must finish the call if this fails.
  absl::Status Start(WorkQueue& queue, FairShare& places,
                     Reactors::Handler handler) {
    RETURN_IF_ERROR(account_.Charge(request_, {}));
    if (!places.Take(account_.user())) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "too many calls of user ", account_.user(), " wait for the disk"));
    }
    queue.Add([this, &places, handler = std::move(handler)] {
      const absl::Status status = Answer(handler);
      places.GiveBack(account_.user());
      Finish(ToGrpc(status));
    });
    return absl::OkStatus();
  }

 private:
  absl::Status Answer(const Reactors::Handler& handler) {
    if (cancelled_) return absl::CancelledError();
    ASSIGN_OR_RETURN(const grpc::Slice request, Flatten(request_));
    ASSIGN_OR_RETURN(const std::string reply, handler(BytesOf(request)));
    // A write's reply is empty, so what was written is never refused here.
    if (!reply.empty()) RETURN_IF_ERROR(account_.Charge(std::ssize(reply)));
    reply_ = ToBuffer(reply);
    return absl::OkStatus();
  }

  void OnCancel() override { cancelled_ = true; }
  void OnDone() override { delete this; }

  CallAccount account_;
  const grpc::ByteBuffer& request_;
  grpc::ByteBuffer& reply_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace

Reactors::Reactors(TunerHandler& handler)
    : handler_(handler),
      call_bytes_(std::make_shared<FairShare>(kMaxCallBytes)),
      queued_calls_(kMaxQueuedCalls),
      reads_(kReadingThreads) {}

grpc::ServerUnaryReactor* Reactors::Decide(ConnectionTable::Call peer,
                                           grpc::CallbackServerContext& context,
                                           const grpc::ByteBuffer& bytes,
                                           grpc::ByteBuffer& reply) {
  DecideReactor* waiting = nullptr;
  const absl::Status status = [&]() -> absl::Status {
    auto account = std::make_unique<CallAccount>(std::move(peer), call_bytes_);
    ASSIGN_OR_RETURN(const auto request, FromBuffer<v1::DecideRequest>(bytes));
    v1::DecideResponse known;
    ASSIGN_OR_RETURN(auto call,
                     handler_.Decide(account->user(), request, known));
    RETURN_IF_ERROR(account->Charge(bytes, known));
    if (call == nullptr) {
      reply = ToBuffer(known.SerializeAsString(), std::move(account));
    } else {
      waiting = new DecideReactor(std::move(account), std::move(call),
                                  std::move(known), reply);
      waiting->Start(AllowedWait(context, request));
    }
    return absl::OkStatus();
  }();
  if (waiting != nullptr) return waiting;
  // Any reactor of our own would cost each hit a hop to another thread.
  grpc::ServerUnaryReactor* done = context.DefaultReactor();
  done->Finish(ToGrpc(status));
  return done;
}

grpc::ServerWriteReactor<grpc::ByteBuffer>* Reactors::Tune(
    ConnectionTable::Call peer, const grpc::ByteBuffer& request) {
  auto* reactor = new TuneReactor(std::move(peer), call_bytes_);
  const absl::Status started = reactor->Start(handler_, request);
  if (!started.ok()) reactor->Finish(ToGrpc(started));
  return reactor;
}

grpc::ServerUnaryReactor* Reactors::Queue(ConnectionTable::Call peer,
                                          const grpc::ByteBuffer& request,
                                          grpc::ByteBuffer& response,
                                          DiskUse use, Handler handler) {
  auto* reactor =
      new QueuedReactor(std::move(peer), call_bytes_, request, response);
  const absl::Status started =
      reactor->Start(use == DiskUse::kRead ? reads_ : writes_, queued_calls_,
                     std::move(handler));
  if (!started.ok()) reactor->Finish(ToGrpc(started));
  return reactor;
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.raw_code()),
          std::string(status.message())};
}

gpr_timespec FromNow(absl::Duration delay) {
  return gpr_time_add(
      gpr_now(GPR_CLOCK_MONOTONIC),
      gpr_time_from_nanos(absl::ToInt64Nanoseconds(delay), GPR_TIMESPAN));
}

}  // namespace tunerd
