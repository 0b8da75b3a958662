// What most tests need.
#pragma once

#include <atomic>
#include <string>

#include "base/clock.h"
#include "base/status.h"
#include "gmock/gmock.h"
#include "google/protobuf/message.h"
#include "gtest/gtest.h"
#include "tunerd/v1/problem.pb.h"

#define ASSERT_OK(...) \
  ASSERT_EQ(::tunerd::StatusOf(__VA_ARGS__), absl::OkStatus())
#define EXPECT_OK(...) \
  EXPECT_EQ(::tunerd::StatusOf(__VA_ARGS__), absl::OkStatus())

#define ASSERT_OK_AND_ASSIGN(target, ...) \
  TUNERD_ASSERT_ASSIGN(TUNERD_JOIN(status_or_, __LINE__), target, __VA_ARGS__)
#define TUNERD_ASSERT_ASSIGN(holder, target, ...) \
  auto holder = (__VA_ARGS__);                    \
  ASSERT_OK(holder);                              \
  target = *std::move(holder)

namespace tunerd {

inline absl::Status StatusOf(absl::Status status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& value) {
  return value.status();
}

// Matches a Status or StatusOr with this code and `text` in its message.
MATCHER_P2(Fails, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code &&
         status.message().find(text) != absl::string_view::npos;
}

MATCHER_P(EqualsProto, expected, expected.ShortDebugString()) {
  *result_listener << arg.ShortDebugString();
  return arg.DebugString() == expected.DebugString();
}

// Fails the test unless `text` is the message's text format.
void ParseText(const std::string& text, google::protobuf::Message& message);

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  ParseText(text, message);
  return message;
}

// The canonical form of a problem in text format.
v1::Problem CanonicalProblem(const std::string& text);

// A small canonical problem; different batch sizes give different keys.
v1::Problem SampleProblem(int64_t batch = 8, v1::Api api = v1::API_GRAPH);

// Absolute paths in the source tree and the build tree.
std::string SourcePath(const std::string& relative);
std::string BuildPath(const std::string& relative);

// A new folder, short enough for socket paths, deleted with all it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const {
    return path_ + "/" + name;
  }

  // Writes a file into the folder and returns its path.
  std::string Write(const std::string& name, const std::string& bytes) const;

 private:
  std::string path_;
};

class FakeClock : public Clock {
 public:
  absl::Time Now() const override { return absl::FromUnixNanos(nanos_); }
  void Advance(absl::Duration by) { nanos_ += absl::ToInt64Nanoseconds(by); }

 private:
  std::atomic<int64_t> nanos_ = 1'700'000'000'000'000'000;
};

}  // namespace tunerd
