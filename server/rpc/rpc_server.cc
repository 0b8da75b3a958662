#include "server/rpc/rpc_server.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <utility>

#include "absl/strings/str_replace.h"
#include "base/proto_time.h"
#include "base/status.h"
#include "grpcpp/alarm.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "host/paths.h"
#include "server/daemon.h"
#include "tunerd/v1/admin.grpc.pb.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

using CallCount = std::atomic<uint64_t>;

constexpr absl::Duration kDefaultWait = absl::Seconds(60);
constexpr absl::Duration kLongestWait = absl::Hours(24);
constexpr absl::Duration kShutdownGrace = absl::Milliseconds(200);
// For the calls that may wait for the disk. Decide and Tune need none.
constexpr int kMaxBlockingCalls = 64;

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.raw_code()),
          std::string(status.message())};
}

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> result, Response* response) {
  if (!result.ok()) return ToGrpc(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

gpr_timespec FromNow(absl::Duration delay) {
  return gpr_time_add(
      gpr_now(GPR_CLOCK_MONOTONIC),
      gpr_time_from_nanos(absl::ToInt64Nanoseconds(delay), GPR_TIMESPAN));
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

// A Decide call that waits. It deletes itself.
class DecideReactor : public grpc::ServerUnaryReactor, Wait::Listener {
 public:
  DecideReactor(std::shared_ptr<Wait> wait, absl::Duration timeout,
                v1::DecideResponse& response)
      : wait_(std::move(wait)), response_(response) {
    wait_->Start(*this);
    alarm_.Set(FromNow(timeout), [weak = std::weak_ptr(wait_)](bool rang) {
      if (const auto alive = weak.lock(); alive && rang) alive->GiveUp();
    });
  }

 private:
  void Begun(int) override {}
  void Decided(int index, v1::Decision decision) override {
    *response_.mutable_decisions(index) = std::move(decision);
  }
  void Finished() override { Finish(grpc::Status::OK); }

  void OnCancel() override { wait_->GiveUp(); }
  void OnDone() override { delete this; }

  const std::shared_ptr<Wait> wait_;
  v1::DecideResponse& response_;
  grpc::Alarm alarm_;
};

// A Tune call. It deletes itself.
class TuneReactor : public grpc::ServerWriteReactor<v1::TuneResponse>,
                    Wait::Listener {
 public:
  TuneReactor(TunerHandler& desk, const v1::TuneRequest& request) {
    v1::DecideResponse known;
    absl::StatusOr<std::shared_ptr<Wait>> wait = desk.Tune(request, known);
    if (!wait.ok()) {
      Finish(ToGrpc(wait.status()));
      return;
    }
    wait_ = *std::move(wait);
    *blank_.mutable_device() = known.device();
    *blank_.mutable_cudnn() = known.cudnn();
    for (int index = 0; index < known.decisions_size(); ++index) {
      if (known.decisions(index).outcome() != v1::OUTCOME_UNSPECIFIED) {
        Send(index, known.mutable_decisions(index));
      }
    }
    if (wait_ != nullptr) {
      wait_->Start(*this);
    } else {
      EndStream();
    }
  }

 private:
  void Begun(int index) override { Send(index, nullptr); }
  void Decided(int index, v1::Decision decision) override {
    Send(index, &decision);
  }
  void Finished() override { EndStream(); }

  void OnWriteDone(bool ok) override {
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      outbox_.pop_front();
      writing_ = false;
      broken_ = !ok;
    });
  }
  void OnCancel() override {
    if (wait_ != nullptr) wait_->GiveUp();
  }
  void OnDone() override { delete this; }

  void Send(int index, v1::Decision* decision) {
    v1::TuneResponse message = blank_;
    message.set_index(index);
    if (decision != nullptr) message.mutable_decision()->Swap(decision);
    Update([&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      outbox_.push_back(std::move(message));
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
      const v1::TuneResponse* next = &outbox_.front();
      lock.Release();
      StartWrite(next);
    } else if (ended_) {
      lock.Release();
      Finish(grpc::Status::OK);
    }
  }

  std::shared_ptr<Wait> wait_;
  v1::TuneResponse blank_;

  absl::Mutex mutex_;
  std::deque<v1::TuneResponse> outbox_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;  // The outbox's first.
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

// Counts the calls that reach the core.
class CountedCore {
 public:
  CountedCore(Core& core, CallCount& calls) : core_(core), calls_(calls) {}

  Core* operator->() const {
    ++calls_;
    return &core_;
  }

 private:
  Core& core_;
  CallCount& calls_;
};

// Decide and Tune run on gRPC's event threads, which must never block. The
// other calls, here and in AdminService, each get a thread from a pool.
class TunerService final
    : public v1::Tuner::WithCallbackMethod_Decide<
          v1::Tuner::WithCallbackMethod_Tune<v1::Tuner::Service>> {
 public:
  explicit TunerService(CountedCore core) : core_(core) {}

  grpc::ServerUnaryReactor* Decide(grpc::CallbackServerContext* context,
                                   const v1::DecideRequest* request,
                                   v1::DecideResponse* response) override {
    absl::StatusOr<std::shared_ptr<Wait>> wait =
        core_->tuner_handler().Decide(*request, *response);
    if (wait.ok() && *wait != nullptr) {
      return new DecideReactor(*std::move(wait),
                               AllowedWait(*context, *request), *response);
    }
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(ToGrpc(wait.status()));
    return reactor;
  }

  grpc::ServerWriteReactor<v1::TuneResponse>* Tune(
      grpc::CallbackServerContext*, const v1::TuneRequest* request) override {
    return new TuneReactor(core_->tuner_handler(), *request);
  }

  grpc::Status ListEntries(grpc::ServerContext*,
                           const v1::ListEntriesRequest* request,
                           v1::ListEntriesResponse* response) override {
    return Reply(core_->ListEntries(*request), response);
  }

  grpc::Status ListRules(grpc::ServerContext*, const v1::ListRulesRequest*,
                         v1::ListRulesResponse* response) override {
    return Reply(core_->ListRules(), response);
  }

  grpc::Status GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                         v1::GetStatusResponse* response) override {
    *response = core_->GetStatus();
    return grpc::Status::OK;
  }

 private:
  const CountedCore core_;
};

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(CountedCore core) : core_(core) {}

  grpc::Status Clear(grpc::ServerContext*, const v1::ClearRequest* request,
                     v1::ClearResponse* response) override {
    return Reply(core_->Clear(*request), response);
  }

  grpc::Status Drain(grpc::ServerContext*, const v1::DrainRequest* request,
                     v1::DrainResponse*) override {
    return ToGrpc(core_->Drain(*request));
  }

  grpc::Status SetPin(grpc::ServerContext*, const v1::SetPinRequest* request,
                      v1::SetPinResponse* response) override {
    return Reply(core_->SetPin(*request), response);
  }

  grpc::Status SetDenial(grpc::ServerContext*,
                         const v1::SetDenialRequest* request,
                         v1::SetDenialResponse*) override {
    return ToGrpc(core_->SetDenial(*request));
  }

  grpc::Status Import(grpc::ServerContext*,
                      grpc::ServerReader<v1::ExportLine>* lines,
                      v1::ImportResponse* response) override {
    return Reply(
        core_->Import([&](v1::ExportLine& line) { return lines->Read(&line); }),
        response);
  }

 private:
  const CountedCore core_;
};

absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(grpc::Service& service,
                                                     const std::string& socket,
                                                     mode_t mode) {
  grpc::ServerBuilder builder;
  builder.AddListeningPort(
      "unix:" + absl::StrReplaceAll(socket, {{"%", "%25"}}),
      grpc::InsecureServerCredentials());
  builder.RegisterService(&service);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.SetResourceQuota(
      grpc::ResourceQuota().SetMaxThreads(kMaxBlockingCalls));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // A chmod afterwards would leave a moment in which others could connect.
  const mode_t old_mask = umask(~mode & 0777);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  umask(old_mask);
  if (server != nullptr) return server;
  return absl::FailedPreconditionError("cannot listen on " + socket);
}

}  // namespace

struct RpcServer::Impl {
  explicit Impl(Core& core) : tuner({core, calls}), admin({core, calls}) {}

  CallCount calls;
  TunerService tuner;
  AdminService admin;
  std::vector<std::unique_ptr<grpc::Server>> servers;
};

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    Core& core, const std::string& socket, bool shared) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto impl = std::make_unique<Impl>(core);
  // Admin first: whoever finds the clients' socket may count on both.
  ASSIGN_OR_RETURN(impl->servers.emplace_back(),
                   Listen(impl->admin, AdminSocket(socket), 0600));
  ASSIGN_OR_RETURN(impl->servers.emplace_back(),
                   Listen(impl->tuner, socket, shared ? 0666 : 0600));
  return std::unique_ptr<RpcServer>(new RpcServer(std::move(impl)));
}

RpcServer::RpcServer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

RpcServer::~RpcServer() {
  const gpr_timespec deadline = FromNow(kShutdownGrace);
  for (; !impl_->servers.empty(); impl_->servers.pop_back()) {
    impl_->servers.back()->Shutdown(deadline);
  }
}

uint64_t RpcServer::calls() const { return impl_->calls; }

}  // namespace tunerd
