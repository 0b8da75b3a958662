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
#include "server/rpc/admin_handler.h"
#include "server/rpc/status_handler.h"
#include "server/rpc/tuner_handler.h"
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
class DecideReactor : public grpc::ServerUnaryReactor, PendingCall::Listener {
 public:
  DecideReactor(std::shared_ptr<PendingCall> call, absl::Duration timeout,
                v1::DecideResponse& response)
      : call_(std::move(call)), response_(response) {
    call_->Start(*this);
    alarm_.Set(FromNow(timeout), [weak = std::weak_ptr(call_)](bool rang) {
      if (const auto alive = weak.lock(); alive && rang) alive->GiveUp();
    });
  }

 private:
  void Begun(int) override {}
  void Decided(int index, v1::Decision decision) override {
    *response_.mutable_decisions(index) = std::move(decision);
  }
  void Finished() override { Finish(grpc::Status::OK); }

  void OnCancel() override { call_->GiveUp(); }
  void OnDone() override { delete this; }

  const std::shared_ptr<PendingCall> call_;
  v1::DecideResponse& response_;
  grpc::Alarm alarm_;
};

// A Tune call. It deletes itself.
class TuneReactor : public grpc::ServerWriteReactor<v1::TuneResponse>,
                    PendingCall::Listener {
 public:
  TuneReactor(TunerHandler& handler, const v1::TuneRequest& request) {
    v1::DecideResponse known;
    absl::StatusOr<std::shared_ptr<PendingCall>> call =
        handler.Tune(request, known);
    if (!call.ok()) {
      Finish(ToGrpc(call.status()));
      return;
    }
    call_ = *std::move(call);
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
    if (call_ != nullptr) call_->GiveUp();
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

  std::shared_ptr<PendingCall> call_;
  v1::TuneResponse blank_;

  absl::Mutex mutex_;
  std::deque<v1::TuneResponse> outbox_ ABSL_GUARDED_BY(mutex_);
  bool writing_ ABSL_GUARDED_BY(mutex_) = false;  // The outbox's first.
  bool broken_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
};

// A pointer to the handlers that counts each use as one call.
class CountedHandlers {
 public:
  CountedHandlers(const RpcServer::Handlers& handlers, CallCount& calls)
      : handlers_(handlers), calls_(calls) {}

  const RpcServer::Handlers* operator->() const {
    ++calls_;
    return &handlers_;
  }

 private:
  const RpcServer::Handlers handlers_;
  CallCount& calls_;
};

// Decide and Tune run on gRPC's event threads, which must never block. The
// other calls, here and in AdminService, each get a thread from a pool.
class TunerService final
    : public v1::Tuner::WithCallbackMethod_Decide<
          v1::Tuner::WithCallbackMethod_Tune<v1::Tuner::Service>> {
 public:
  explicit TunerService(const CountedHandlers& handlers)
      : handlers_(handlers) {}

  grpc::ServerUnaryReactor* Decide(grpc::CallbackServerContext* context,
                                   const v1::DecideRequest* request,
                                   v1::DecideResponse* response) override {
    absl::StatusOr<std::shared_ptr<PendingCall>> call =
        handlers_->tuner.Decide(*request, *response);
    if (call.ok() && *call != nullptr) {
      return new DecideReactor(*std::move(call),
                               AllowedWait(*context, *request), *response);
    }
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(ToGrpc(call.status()));
    return reactor;
  }

  grpc::ServerWriteReactor<v1::TuneResponse>* Tune(
      grpc::CallbackServerContext*, const v1::TuneRequest* request) override {
    return new TuneReactor(handlers_->tuner, *request);
  }

  grpc::Status ListEntries(grpc::ServerContext*,
                           const v1::ListEntriesRequest* request,
                           v1::ListEntriesResponse* response) override {
    return Reply(handlers_->status.ListEntries(*request), response);
  }

  grpc::Status ListRules(grpc::ServerContext*, const v1::ListRulesRequest*,
                         v1::ListRulesResponse* response) override {
    return Reply(handlers_->status.ListRules(), response);
  }

  grpc::Status GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                         v1::GetStatusResponse* response) override {
    *response = handlers_->status.GetStatus();
    return grpc::Status::OK;
  }

 private:
  const CountedHandlers handlers_;
};

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(const CountedHandlers& handlers)
      : handlers_(handlers) {}

  grpc::Status Clear(grpc::ServerContext*, const v1::ClearRequest* request,
                     v1::ClearResponse* response) override {
    return Reply(handlers_->admin.Clear(*request), response);
  }

  grpc::Status Drain(grpc::ServerContext*, const v1::DrainRequest* request,
                     v1::DrainResponse*) override {
    return ToGrpc(handlers_->admin.Drain(*request));
  }

  grpc::Status SetPin(grpc::ServerContext*, const v1::SetPinRequest* request,
                      v1::SetPinResponse* response) override {
    return Reply(handlers_->admin.SetPin(*request), response);
  }

  grpc::Status SetDenial(grpc::ServerContext*,
                         const v1::SetDenialRequest* request,
                         v1::SetDenialResponse*) override {
    return ToGrpc(handlers_->admin.SetDenial(*request));
  }

  grpc::Status Import(grpc::ServerContext*,
                      grpc::ServerReader<v1::ExportLine>* lines,
                      v1::ImportResponse* response) override {
    return Reply(handlers_->admin.Import(
                     [&](v1::ExportLine& line) { return lines->Read(&line); }),
                 response);
  }

 private:
  const CountedHandlers handlers_;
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
  explicit Impl(const Handlers& handlers)
      : tuner({handlers, calls}), admin({handlers, calls}) {}

  CallCount calls;
  TunerService tuner;
  AdminService admin;
  std::vector<std::unique_ptr<grpc::Server>> servers;
};

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(
    const Handlers& handlers, const std::string& socket, bool shared) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  auto impl = std::make_unique<Impl>(handlers);
  // Admin starts first, so that both sockets exist once the clients' one does.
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
