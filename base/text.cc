#include "base/text.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "rapidjson/encodedstream.h"
#include "rapidjson/encodings.h"
#include "rapidjson/memorystream.h"

namespace tunerd {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

std::optional<std::string> Recode(std::string bytes, const char* encoding) {
  const iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  const absl::Cleanup closer = [converter] { iconv_close(converter); };
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  if (in_left != 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

// The encoding's name for iconv. RapidJSON tells the Unicode forms apart.
// Libraries that guess 8-bit encodings from letter frequencies (uchardet, ICU)
// misread short lists, even valid UTF-8, so the only other is Windows-1252.
const char* EncodingOf(absl::string_view bytes) {
  rapidjson::MemoryStream stream(bytes.data(), bytes.size());
  const rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(
      stream);
  switch (input.GetType()) {
    case rapidjson::kUTF16LE:
      return "UTF-16LE";
    case rapidjson::kUTF16BE:
      return "UTF-16BE";
    case rapidjson::kUTF32LE:
      return "UTF-32LE";
    case rapidjson::kUTF32BE:
      return "UTF-32BE";
    case rapidjson::kUTF8:
      break;
  }
  return ValidUtf8(bytes) == bytes ? "UTF-8" : "WINDOWS-1252";
}

// Control characters, line separators and changes of writing direction.
bool SteersDisplay(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
         (c >= 0x2066 && c <= 0x2069);
}

bool IsBlank(char32_t c) {
  if (c < 0x80) return absl::ascii_isspace(static_cast<unsigned char>(c));
  return c == 0xA0 || (c >= 0x2000 && c <= 0x200F) || c == 0x202F ||
         c == 0x2060 || c == 0x3000 || c == 0xFEFF;
}

std::string Sanitize(absl::string_view text, bool escape) {
  std::string clean;
  while (!text.empty()) {
    const char* start = text.data();
    const char32_t c = ConsumeCharacter(text);
    const absl::string_view bytes(start, text.data() - start);
    if (c == kReplacement) {
      clean += "\uFFFD";
    } else if (!escape || !SteersDisplay(c)) {
      absl::StrAppend(&clean, bytes);
    } else if (c < 0x80) {
      clean += absl::CHexEscape(bytes);
    } else {
      absl::StrAppendFormat(&clean, "\\u%04x", static_cast<uint32_t>(c));
    }
  }
  return clean;
}

}  // namespace

absl::StatusOr<std::string> DecodeText(absl::string_view bytes) {
  if (absl::StartsWith(bytes, "PK\3\4") ||
      absl::StartsWith(bytes, "\xD0\xCF\x11\xE0")) {
    return absl::InvalidArgumentError(
        "this is a workbook or an archive; save the sheet as CSV");
  }
  const std::optional<std::string> text =
      Recode(std::string(bytes), EncodingOf(bytes));
  if (!text) {
    return absl::InvalidArgumentError(
        "this is not text, or is cut short; save it as CSV in UTF-8");
  }
  if (const auto zero = std::ranges::find(*text, '\0'); zero != text->end()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("line %d holds a zero byte, so this is not text; save "
                        "it as CSV in UTF-8",
                        std::count(text->begin(), zero, '\n') + 1));
  }
  // Concatenated files have one byte-order mark each. DOS ends a file with ^Z.
  absl::string_view body = *text;
  if (absl::EndsWith(body, "\x1A")) body.remove_suffix(1);
  return absl::StrReplaceAll(body,
                             {{"\uFEFF", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
}

char32_t ConsumeCharacter(absl::string_view& text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned character = 0;
  const bool valid = rapidjson::UTF8<>::Decode(stream, &character);
  text.remove_prefix(valid ? stream.Tell() : 1);
  return valid ? character : kReplacement;
}

std::string ValidUtf8(absl::string_view text) { return Sanitize(text, false); }

std::string Printable(absl::string_view text) { return Sanitize(text, true); }

std::string Quoted(absl::string_view text) {
  absl::string_view rest = text;
  for (int i = 0; i < 60 && !rest.empty(); ++i) ConsumeCharacter(rest);
  text.remove_suffix(rest.size());
  return absl::StrCat("'", Printable(text), rest.empty() ? "'" : "...'");
}

absl::string_view Trimmed(absl::string_view text) {
  const char* begin = nullptr;
  const char* end = nullptr;
  while (!text.empty()) {
    const char* start = text.data();
    if (IsBlank(ConsumeCharacter(text))) continue;
    if (begin == nullptr) begin = start;
    end = text.data();
  }
  return begin == nullptr ? "" : absl::string_view(begin, end - begin);
}

}  // namespace tunerd
