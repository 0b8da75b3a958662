// Text that users wrote, on its way in and out.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace tunerd {

// A text file's bytes as UTF-8 with "\n" line ends and no byte-order mark. It
// may be in UTF-8, UTF-16, UTF-32 or, failing those, Windows-1252.
// InvalidArgument if it is not text.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes);

// Removes the first character from `text`, which is not empty, and returns it.
// A byte that begins no valid UTF-8 sequence gives U+FFFD.
char32_t ConsumeCharacter(absl::string_view& text);

// `text` with U+FFFD for each byte that is not valid UTF-8.
std::string ValidUtf8(absl::string_view text);

// The same, with escapes such as \n and \x1b for whatever could steer a
// terminal or reorder a line.
std::string Printable(absl::string_view text);

// For messages: printable, in quotes, and cut short if it is long.
std::string Quoted(absl::string_view text);

// Without the spaces at its ends, Unicode's no-break and invisible ones too.
absl::string_view Trimmed(absl::string_view text);

}  // namespace tunerd
