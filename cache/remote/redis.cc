// A shared tier in Redis or Valkey.

#include <fcntl.h>
#include <hiredis/hiredis.h>

#include <array>
#include <cerrno>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "cache/remote/backend.h"

namespace tunerd::remote {
namespace {

constexpr char kValuePrefix[] = "tunerd:entry:";
constexpr char kLeasePrefix[] = "tunerd:lease:";

constexpr size_t kMaxPasswordBytes = 4096;

// Each of these runs atomically, and may be repeated.
constexpr char kSwapScript[] = R"(
  if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
  redis.call('SET', KEYS[1], ARGV[2])
  return 1)";
constexpr char kLeaseScript[] = R"(
  local left = redis.call('PTTL', KEYS[1])
  if left >= 0 and left <= 2 * ARGV[2] and
     redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  return 1)";
constexpr char kReleaseScript[] = R"(
  if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
  return redis.call('DEL', KEYS[1]))";

struct RedisFree {
  void operator()(redisContext* context) const { redisFree(context); }
  void operator()(redisReply* reply) const { freeReplyObject(reply); }
};
using RedisReply = std::unique_ptr<redisReply, RedisFree>;
using RedisWords = std::vector<std::string>;

std::string TextOf(const redisReply& reply) {
  return reply.str == nullptr ? "" : std::string(reply.str, reply.len);
}

absl::StatusOr<std::string> ReadPassword(const std::string& path) {
  std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + path);
  std::array<char, kMaxPasswordBytes + 1> line = {};
  file.getline(line.data(), line.size());
  if (file.bad()) return absl::ErrnoToStatus(errno, "cannot read " + path);
  if (file.fail() && !file.eof()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path, ": a password may have at most ", kMaxPasswordBytes, " bytes"));
  }
  const absl::string_view text = line.data();
  return std::string(text.substr(0, text.find('\r')));
}

// Redis's error, with the cause where its own words do not give it.
std::string ExplainRedisError(const std::string& error) {
  const bool cluster = absl::StartsWith(error, "MOVED ") ||
                       absl::StartsWith(error, "ASK ") ||
                       absl::StartsWith(error, "CLUSTERDOWN ") ||
                       absl::StrContains(error, "in cluster mode");
  return cluster
             ? "Redis Cluster is not supported, so name a standalone server: " +
                   error
             : error;
}

class RedisBackend : public Backend {
 public:
  RedisBackend(RedisAddress address, absl::Duration timeout)
      : address_(std::move(address)), timeout_(absl::ToTimeval(timeout)) {}

  absl::StatusOr<std::optional<std::string>> Get(
      const std::string& name) override {
    ASSIGN_OR_RETURN(const RedisReply reply, Run({"GET", kValuePrefix + name}));
    if (reply->type == REDIS_REPLY_NIL) return std::nullopt;
    return TextOf(*reply);
  }

  absl::StatusOr<bool> Swap(const std::string& name,
                            const std::optional<std::string>& expected,
                            const std::string& value) override {
    return Succeeds({"EVAL", kSwapScript, "1", kValuePrefix + name,
                     expected.value_or(""), value});
  }

  absl::Status Remove(const std::string& name) override {
    return Run({"DEL", kValuePrefix + name}).status();
  }

  absl::StatusOr<Names> List(const std::string& cursor) override {
    ASSIGN_OR_RETURN(const RedisReply reply,
                     Run({"SCAN", cursor.empty() ? "0" : cursor, "MATCH",
                          absl::StrCat(kValuePrefix, "*"), "COUNT", "1000"}));
    if (reply->elements != 2) {
      return absl::InternalError("the answer to SCAN is not Redis's");
    }
    Names page = {.next = TextOf(*reply->element[0])};
    if (page.next == "0") page.next.clear();
    const redisReply& keys = *reply->element[1];
    for (size_t i = 0; i < keys.elements; ++i) {
      page.names.emplace_back(
          absl::StripPrefix(TextOf(*keys.element[i]), kValuePrefix));
    }
    return page;
  }

  absl::StatusOr<bool> Lease(const std::string& name, const std::string& owner,
                             absl::Duration ttl) override {
    return Succeeds({"EVAL", kLeaseScript, "1", kLeasePrefix + name, owner,
                     absl::StrCat(absl::ToInt64Milliseconds(ttl))});
  }

  absl::Status Release(const std::string& name,
                       const std::string& owner) override {
    return Run({"EVAL", kReleaseScript, "1", kLeasePrefix + name, owner})
        .status();
  }

 private:
  absl::StatusOr<bool> Succeeds(const RedisWords& words) {
    ASSIGN_OR_RETURN(const RedisReply reply, Run(words));
    return reply->integer == 1;
  }

  absl::StatusOr<RedisReply> Run(const RedisWords& words) {
    if (context_ != nullptr) {
      // The server may have closed an idle connection, or been restarted.
      absl::StatusOr<RedisReply> reply = Send(words);
      if (!absl::IsUnavailable(reply.status())) return reply;
    }
    RETURN_IF_ERROR(Connect());
    return Send(words);
  }

  absl::Status Connect() {
    context_.reset(
        address_.socket.empty()
            ? redisConnectWithTimeout(address_.host.c_str(), address_.port,
                                      timeout_)
            : redisConnectUnixWithTimeout(address_.socket.c_str(), timeout_));
    if (context_ == nullptr) return absl::ResourceExhaustedError("no memory");
    if (context_->err != 0 ||
        redisSetTimeout(context_.get(), timeout_) != REDIS_OK) {
      return HangUp(absl::StatusCode::kUnavailable, context_->errstr);
    }
    fcntl(context_->fd, F_SETFD, FD_CLOEXEC);
    absl::Status status = LogIn();
    if (!status.ok()) context_.reset();
    return status;
  }

  absl::Status LogIn() {
    if (!address_.password_file.empty()) {
      RedisWords words = {"AUTH"};
      if (!address_.user.empty()) words.push_back(address_.user);
      ASSIGN_OR_RETURN(words.emplace_back(),
                       ReadPassword(address_.password_file));
      RETURN_IF_ERROR(Send(words).status());
    }
    if (address_.database == 0) return absl::OkStatus();
    return Send({"SELECT", absl::StrCat(address_.database)}).status();
  }

  absl::StatusOr<RedisReply> Send(const RedisWords& words) {
    std::vector<const char*> starts;
    std::vector<size_t> sizes;
    for (const std::string& word : words) {
      starts.push_back(word.data());
      sizes.push_back(word.size());
    }
    RedisReply reply(static_cast<redisReply*>(
        redisCommandArgv(context_.get(), static_cast<int>(words.size()),
                         starts.data(), sizes.data())));
    if (reply == nullptr && context_->err != REDIS_ERR_EOF && errno == EAGAIN) {
      return HangUp(absl::StatusCode::kDeadlineExceeded, "no answer in time");
    }
    if (reply == nullptr) {
      return HangUp(absl::StatusCode::kUnavailable, context_->errstr);
    }
    if (reply->type != REDIS_REPLY_ERROR) return reply;
    return HangUp(absl::StatusCode::kFailedPrecondition,
                  ExplainRedisError(TextOf(*reply)));
  }

  absl::Status HangUp(absl::StatusCode code, absl::string_view why) {
    absl::Status status(code, why);
    context_.reset();
    return status;
  }

  const RedisAddress address_;
  const timeval timeout_;
  std::unique_ptr<redisContext, RedisFree> context_;
};

}  // namespace

std::unique_ptr<Backend> NewRedisBackend(RedisAddress address,
                                         absl::Duration timeout) {
  return std::make_unique<RedisBackend>(std::move(address), timeout);
}

}  // namespace tunerd::remote
