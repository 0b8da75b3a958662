// The socket is connected here and handed to gRPC ready. gRPC's own dialling
// would bring a reconnect back-off, subchannels shared with the host program,
// proxy settings, a URI syntax that cannot name every path, and errors that do
// not tell a missing socket from a forbidden one.
#include "client/rpc/connection.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <mutex>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/clock.h"
#include "base/status.h"
#include "client/rpc/freeze_watch.h"
#include "google/protobuf/empty.pb.h"
#include "google/protobuf/wrappers.pb.h"
#include "grpc/grpc.h"
#include "grpcpp/channel.h"
#include "grpcpp/create_channel_posix.h"
#include "grpcpp/generic/generic_stub.h"
#include "host/paths.h"
#include "host/unix_socket.h"
#include "tunerd/v1/admin.grpc.pb.h"
#include "tunerd/v1/tuner.grpc.pb.h"

namespace tunerd {
namespace {

constexpr int kMaxReplyBytes = 256 << 20;

// One connected socket. It cannot be used after the daemon has hung up.
struct Link {
  // gRPC takes over `fd`, which is a duplicate of `original`.
  Link(UniqueFd original, int fd) : socket(std::move(original)) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(kMaxReplyBytes);
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
    channel = grpc::CreateCustomInsecureChannelFromFd("tunerd", fd, arguments);
    tuner = v1::Tuner::NewStub(channel);
  }

  // Ends the calls in flight. Cancelling does not end one that is writing to a
  // full socket.
  void Cut() const { shutdown(socket.get(), SHUT_RDWR); }

  UniqueFd socket;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<v1::Tuner::Stub> tuner;
};

absl::StatusOr<std::shared_ptr<Link>> Dial(const std::string& socket) {
  absl::StatusOr<UniqueFd> fd = ConnectUnix(socket);
  const int copy = fd.ok() ? fcntl(fd->get(), F_DUPFD_CLOEXEC, 0) : -1;
  if (copy < 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot reach tunerd at ", socket, ": ",
                     fd.ok() ? "too many open files" : fd.status().message()));
  }
  // gRPC starts only now, so a process without a daemon gets none of its
  // threads. It is never shut down, which can block for ten seconds.
  static std::once_flag started;
  std::call_once(started, grpc_init);
  return std::make_shared<Link>(*std::move(fd), copy);
}

using Attempt = absl::FunctionRef<grpc::Status(Link&, grpc::ClientContext&)>;

// One call's socket and time limit, which span its attempts.
class CallScope {
 public:
  CallScope(std::string socket, absl::Duration timeout,
            absl::Duration watch_period)
      : socket_(std::move(socket)),
        watch_period_(watch_period),
        timeout_(timeout),
        deadline_(Clock::Steady().Now() + timeout) {}

  // For a call that must not be repeated, and so gets a link of its own.
  absl::Status RunOnce(Attempt attempt) const {
    ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, Dial(socket_));
    return Run(*link, attempt);
  }

  absl::Status Run(Link& link, Attempt attempt) const {
    grpc::ClientContext context;
    context.set_deadline(
        absl::ToChronoTime(absl::Now() + (deadline_ - Clock::Steady().Now())));
    if (watch_period_ != absl::InfiniteDuration()) {
      return RunWatched(link, context, attempt);
    }
    return Convert(attempt(link, context));
  }

 private:
  absl::Status RunWatched(Link& link, grpc::ClientContext& context,
                          Attempt attempt) const {
    Connection probe(socket_);
    bool frozen = false;
    std::optional<FreezeWatch> watch(
        std::in_place, watch_period_,
        [&](absl::Duration limit) { return probe.CheckHealth(limit); },
        [&] {
          frozen = true;
          link.Cut();
        });
    const grpc::Status status = attempt(link, context);
    watch.reset();
    if (status.ok() || !frozen) return Convert(status);
    return absl::DeadlineExceededError(
        absl::StrCat("tunerd at ", socket_, " has not answered for ",
                     absl::FormatDuration(FreezeWatch::kMisses * watch_period_),
                     "; it is stopped or stuck, so restart it"));
  }

  absl::Status Convert(const grpc::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    std::string message = status.error_message();
    if (code == absl::StatusCode::kDeadlineExceeded) {
      message =
          absl::StrCat("tunerd at ", socket_, " did not answer within ",
                       absl::FormatDuration(timeout_), " (", message, ")");
    } else if (code == absl::StatusCode::kUnavailable) {
      message = absl::StrCat("tunerd at ", socket_, " broke off: ", message);
    }
    return {code, message};
  }

  std::string socket_;
  absl::Duration watch_period_;
  absl::Duration timeout_;
  absl::Time deadline_;
};

// grpc.health.v1's messages are, on the wire, an Empty and an Int32Value.
grpc::Status CallHealth(Link& link, grpc::ClientContext& context,
                        google::protobuf::Int32Value& response) {
  grpc::TemplatedGenericStub<google::protobuf::Empty,
                             google::protobuf::Int32Value>
      stub(link.channel);
  grpc::CompletionQueue queue;
  const auto call = stub.PrepareUnaryCall(
      &context, "/grpc.health.v1.Health/Check", {}, &queue);
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &status);
  queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue.Next(&tag, &ok)) {
  }
  return status;
}

// gRPC gives no message for a call that the server lacks.
absl::Status ExplainUnknownCall(const absl::Status& status) {
  if (!absl::IsUnimplemented(status)) return status;
  return absl::UnimplementedError(
      "the running daemon is of an earlier release, so restart it");
}

}  // namespace

class Connection::Impl {
 public:
  Impl(std::string socket, absl::Duration watch_period)
      : socket_(std::move(socket)), watch_period_(watch_period) {}

  const std::string& socket() const { return socket_; }

  CallScope ClientScope(absl::Duration timeout) const {
    return {socket_, timeout, watch_period_};
  }
  CallScope AdminScope(absl::Duration timeout) const {
    return {AdminSocket(socket_), timeout, watch_period_};
  }

  // For a call that can be repeated. It uses the open link, and dials a new one
  // if that turns out to be dead.
  absl::Status CallShared(absl::Duration timeout, Attempt attempt) {
    const CallScope scope = ClientScope(timeout);
    const std::shared_ptr<Link> standing = Standing();
    if (standing != nullptr) {
      absl::Status status = scope.Run(*standing, attempt);
      if (!absl::IsUnavailable(status)) return status;
    }
    ASSIGN_OR_RETURN(const std::shared_ptr<Link> link, Replace(standing));
    return scope.Run(*link, attempt);
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(
      grpc::Status (v1::Tuner::Stub::*method)(grpc::ClientContext*,
                                              const Request&, Response*),
      const Request& request, absl::Duration timeout) {
    Response response;
    RETURN_IF_ERROR(
        CallShared(timeout, [&](Link& link, grpc::ClientContext& context) {
          return (*link.tuner.*method)(&context, request, &response);
        }));
    return response;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Administer(
      grpc::Status (v1::Admin::Stub::*method)(grpc::ClientContext*,
                                              const Request&, Response*),
      const Request& request, absl::Duration timeout) {
    Response response;
    RETURN_IF_ERROR(AdminScope(timeout).RunOnce(
        [&](Link& link, grpc::ClientContext& context) {
          v1::Admin::Stub admin(link.channel);
          return (admin.*method)(&context, request, &response);
        }));
    return response;
  }

 private:
  std::shared_ptr<Link> Standing() {
    const absl::MutexLock lock(&mutex_);
    return standing_;
  }

  // Dials, unless another thread has replaced `dead` already.
  absl::StatusOr<std::shared_ptr<Link>> Replace(
      const std::shared_ptr<Link>& dead) {
    const absl::MutexLock lock(&mutex_);
    if (standing_ == dead) standing_ = nullptr;
    if (standing_ == nullptr) {
      ASSIGN_OR_RETURN(standing_, Dial(socket_));
    }
    return standing_;
  }

  const std::string socket_;
  const absl::Duration watch_period_;
  absl::Mutex mutex_;
  std::shared_ptr<Link> standing_ ABSL_GUARDED_BY(mutex_);
};

Connection::Connection(const std::string& socket, absl::Duration watch_period)
    : impl_(std::make_unique<Impl>(socket, watch_period)) {}

Connection::~Connection() = default;

const std::string& Connection::socket() const { return impl_->socket(); }

absl::Status Connection::CheckHealth(absl::Duration timeout) {
  constexpr int kServing = 1;
  google::protobuf::Int32Value response;
  RETURN_IF_ERROR(
      impl_->CallShared(timeout, [&](Link& link, grpc::ClientContext& context) {
        return CallHealth(link, context, response);
      }));
  if (response.value() == kServing) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("tunerd at ", socket(), " is not serving"));
}

absl::StatusOr<v1::DecideResponse> Connection::Decide(
    const v1::DecideRequest& request, absl::Duration timeout) {
  return impl_->Ask(&v1::Tuner::Stub::Decide, request, timeout);
}

absl::Status Connection::Tune(
    const v1::TuneRequest& request, absl::Duration timeout,
    const std::function<void(const v1::TuneResponse&)>& report) {
  return impl_->ClientScope(timeout).RunOnce(
      [&](Link& link, grpc::ClientContext& context) {
        const auto stream = link.tuner->Tune(&context, request);
        for (v1::TuneResponse step; stream->Read(&step);) report(step);
        return stream->Finish();
      });
}

absl::StatusOr<v1::ListEntriesResponse> Connection::ListEntries(
    const v1::ListEntriesRequest& request, absl::Duration timeout) {
  return impl_->Ask(&v1::Tuner::Stub::ListEntries, request, timeout);
}

absl::StatusOr<v1::ListRulesResponse> Connection::ListRules(
    absl::Duration timeout) {
  v1::ListRulesRequest request;
  request.set_want_rewrites(true);
  return impl_->Ask(&v1::Tuner::Stub::ListRules, request, timeout);
}

absl::StatusOr<v1::GetStatusResponse> Connection::GetStatus(
    absl::Duration timeout) {
  return impl_->Ask(&v1::Tuner::Stub::GetStatus, v1::GetStatusRequest(),
                    timeout);
}

absl::Status Connection::AddSavings(const v1::AddSavingsRequest& request,
                                    absl::Duration timeout) {
  return ExplainUnknownCall(impl_->ClientScope(timeout).RunOnce(
      [&](Link& link, grpc::ClientContext& context) {
        v1::AddSavingsResponse response;
        return link.tuner->AddSavings(&context, request, &response);
      }));
}

absl::StatusOr<v1::ListSavingsResponse> Connection::ListSavings(
    const v1::ListSavingsRequest& request, absl::Duration timeout) {
  absl::StatusOr<v1::ListSavingsResponse> response =
      impl_->Ask(&v1::Tuner::Stub::ListSavings, request, timeout);
  RETURN_IF_ERROR(ExplainUnknownCall(response.status()));
  return response;
}

absl::StatusOr<v1::ClearResponse> Connection::Clear(
    const v1::ClearRequest& request, absl::Duration timeout) {
  return impl_->Administer(&v1::Admin::Stub::Clear, request, timeout);
}

absl::Status Connection::Drain(const v1::DrainRequest& request,
                               absl::Duration timeout) {
  return impl_->Administer(&v1::Admin::Stub::Drain, request, timeout).status();
}

absl::StatusOr<v1::SetPinResponse> Connection::SetPin(
    const v1::SetPinRequest& request, absl::Duration timeout) {
  return impl_->Administer(&v1::Admin::Stub::SetPin, request, timeout);
}

absl::Status Connection::SetDenial(const v1::SetDenialRequest& request,
                                   absl::Duration timeout) {
  return impl_->Administer(&v1::Admin::Stub::SetDenial, request, timeout)
      .status();
}

absl::StatusOr<v1::ImportResponse> Connection::Import(
    absl::FunctionRef<absl::Status(ExportVisitor)> lines,
    absl::Duration timeout) {
  v1::ImportResponse response;
  absl::Status own_fault;
  const absl::Status status = impl_->AdminScope(timeout).RunOnce(
      [&](Link& link, grpc::ClientContext& context) {
        v1::Admin::Stub admin(link.channel);
        const auto stream = admin.Import(&context, &response);
        bool open = true;
        const absl::Status sent = lines([&](const v1::ExportLine& line) {
          open = stream->Write(line);
          return open ? absl::OkStatus() : absl::CancelledError();
        });
        if (open) own_fault = sent;  // Otherwise the daemon says why.
        if (!own_fault.ok()) context.TryCancel();
        stream->WritesDone();
        return stream->Finish();
      });
  RETURN_IF_ERROR(own_fault);
  RETURN_IF_ERROR(status);
  return response;
}

}  // namespace tunerd
