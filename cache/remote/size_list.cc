#include "cache/remote/size_list.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "conv/key.h"
#include "conv/nearest.h"
#include "conv/problem.h"
#include "google/protobuf/util/json_util.h"

namespace tunerd::remote {
namespace {

// A line of the usual kind has about 600 bytes.
constexpr size_t kMaxSizeLineBytes = 64 << 10;

std::optional<v1::Entry> ParseSizeLine(absl::string_view text) {
  v1::Entry line;
  if (text.size() > kMaxSizeLineBytes ||
      !google::protobuf::util::JsonStringToMessage(std::string(text), &line)
           .ok()) {
    return std::nullopt;
  }
  absl::StatusOr<v1::Problem> problem = Canonicalize(line.key().problem());
  if (!problem.ok()) return std::nullopt;
  *line.mutable_key()->mutable_problem() = *std::move(problem);
  return line;
}

}  // namespace

SizeList SizeList::Parse(absl::string_view bytes, const v1::Key& key) {
  const std::optional<std::string> layer = LayerKey(key);
  SizeList list;
  size_t count = 0;
  for (const absl::string_view text :
       absl::StrSplit(bytes, '\n', absl::SkipWhitespace())) {
    if (++count > kMaxSizes) break;
    std::optional<v1::Entry> line = ParseSizeLine(text);
    if (line && LayerKey(line->key()) == layer) {
      list.lines_.push_back(*std::move(line));
    }
  }
  return list;
}

absl::StatusOr<std::string> SizeList::Format() const {
  std::string bytes;
  for (const v1::Entry& line : lines_) {
    std::string text;
    if (!google::protobuf::util::MessageToJsonString(line, &text).ok()) {
      return absl::InvalidArgumentError("a size cannot be written as JSON");
    }
    absl::StrAppend(&bytes, text, "\n");
  }
  return bytes;
}

bool SizeList::Add(const v1::Entry& entry) {
  const std::string name = FullKey(entry.key());
  const auto old = std::ranges::find(
      lines_, name, [](const v1::Entry& line) { return FullKey(line.key()); });
  if (old != lines_.end()) {
    if (FailuresOf(*old) == FailuresOf(entry)) return false;
    lines_.erase(old);
  }
  if (lines_.size() == kMaxSizes) lines_.erase(lines_.begin());
  v1::Entry& line = lines_.emplace_back();
  *line.mutable_key() = entry.key();
  *line.mutable_failures() = entry.failures();
  *line.mutable_rewrite_failures() = entry.rewrite_failures();
  for (auto* list :
       {line.mutable_failures(), line.mutable_rewrite_failures()}) {
    for (v1::Failure& failure : *list) failure.clear_detail();
  }
  return true;
}

std::vector<v1::Key> SizeList::Near(const v1::Key& key) const {
  const InputSize wanted = InputSize::Of(key.problem());
  std::vector<v1::Entry> left = lines_;
  std::vector<v1::Key> near;
  while (true) {
    NearestSearch search(wanted);
    auto nearest = left.end();
    for (auto line = left.begin(); line != left.end(); ++line) {
      if (search.Consider(InputSize::Of(line->key().problem()))) nearest = line;
    }
    if (nearest == left.end()) return near;
    near.push_back(nearest->key());
    left.erase(nearest);
  }
}

std::vector<v1::Key> SizeList::WithFailures() const {
  FailedKernels known;
  std::vector<v1::Key> keys;
  for (const v1::Entry& line : lines_) {
    const size_t before = known.size();
    known.merge(FailuresOf(line));
    if (known.size() > before) keys.push_back(line.key());
  }
  return keys;
}

}  // namespace tunerd::remote
