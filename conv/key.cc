#include "conv/key.h"

#include <charconv>
#include <cstdint>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "absl/types/span.h"
#include "conv/names.h"

namespace tunerd {
namespace {

// Each hit builds several keys, so this makes no string of its own.
void AppendNumbers(std::string& text, absl::string_view lead,
                   absl::Span<const int64_t> numbers, char joint = ',') {
  text.append(lead.data(), lead.size());
  for (const int64_t& number : numbers) {
    if (&number != numbers.data()) text += joint;
    char digits[20];
    text.append(digits, std::to_chars(digits, std::end(digits), number).ptr);
  }
}

}  // namespace

std::string ProblemKey(const v1::Problem& p) {
  std::string key;
  key.reserve(256);
  absl::StrAppend(&key, Name(p.api()), " ", Name(p.pass()), " ",
                  Name(p.dtype()), "/", Name(p.compute_type()), " ",
                  Name(p.mode()));
  for (const v1::Tensor* t : {&p.x(), &p.w(), &p.y()}) {
    AppendNumbers(key, " ", t->dims(), 'x');
    AppendNumbers(key, ":", t->strides());
    AppendNumbers(key, "@", {t->alignment()});
  }
  AppendNumbers(key, " p", p.pad_before());
  AppendNumbers(key, "/", p.pad_after());
  AppendNumbers(key, " s", p.stride());
  AppendNumbers(key, " d", p.dilation());
  AppendNumbers(key, " g", {p.groups()});
  return key;
}

std::string FullKey(const v1::Key& key) {
  // The name is free text, so it goes last.
  return absl::StrCat(ProblemKey(key.problem()), " ", key.cudnn().version(),
                      "/", key.cudnn().cuda_major(), " ",
                      key.device().compute_capability(), "/",
                      key.device().sm_count(), " ", key.device().name());
}

}  // namespace tunerd
