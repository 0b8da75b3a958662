#include "cache/remote/url.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "uriparser/Uri.h"

namespace tunerd::remote {
namespace {

absl::Status MalformedUrl() {
  return absl::InvalidArgumentError(
      "must be redis://[USER@]HOST[:PORT][/DB], redis+unix:///SOCKET or "
      "file:///FOLDER");
}

// Removes "USER@" from the start of `rest`.
absl::Status ConsumeUser(absl::string_view& rest, RedisAddress& address) {
  const size_t at = rest.rfind('@');
  if (at == absl::string_view::npos || rest[0] == '/') return absl::OkStatus();
  address.user = std::string(rest.substr(0, at));
  rest.remove_prefix(at + 1);
  if (!absl::StrContains(address.user, ':')) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "must not hold a password, which others could see; name a file in "
      "--remote-password-file or TUNERD_REMOTE_PASSWORD_FILE");
}

absl::string_view UriText(const UriTextRangeA& range) {
  return {range.first, static_cast<size_t>(range.afterLast - range.first)};
}

// Parses "HOST[:PORT][/DB]".
absl::Status ParseHost(absl::string_view text, RedisAddress& address) {
  const std::string url = absl::StrCat("redis://", text);
  UriUriA uri;
  if (uriParseSingleUriExA(&uri, url.data(), url.data() + url.size(),
                           nullptr) != URI_SUCCESS) {
    return MalformedUrl();
  }
  const absl::Cleanup release = [&uri] { uriFreeUriMembersA(&uri); };
  address.host = std::string(UriText(uri.hostText));
  if (address.host.empty() || uri.query.first != nullptr ||
      uri.fragment.first != nullptr || uri.pathHead != uri.pathTail) {
    return MalformedUrl();
  }
  if (uri.portText.first != nullptr &&
      (!absl::SimpleAtoi(UriText(uri.portText), &address.port) ||
       address.port < 1 || address.port > 65535)) {
    return MalformedUrl();
  }
  const absl::string_view database =
      uri.pathHead == nullptr ? "" : UriText(uri.pathHead->text);
  if (!database.empty() && (!absl::SimpleAtoi(database, &address.database) ||
                            address.database < 0)) {
    return MalformedUrl();
  }
  return absl::OkStatus();
}

}  // namespace

// Only the host's part is a URI. A path or a user's name is taken literally,
// and may hold spaces, "#" and "%".
absl::StatusOr<std::unique_ptr<Backend>> BackendFor(
    absl::string_view url, const std::string& password_file,
    absl::Duration timeout) {
  if (ValidUtf8(url) != url) return MalformedUrl();
  if (absl::ConsumePrefix(&url, "file://")) {
    if (!absl::StartsWith(url, "/")) return MalformedUrl();
    return NewFolderBackend(std::string(url));
  }
  const bool local = absl::ConsumePrefix(&url, "redis+unix://");
  if (!local && !absl::ConsumePrefix(&url, "redis://")) return MalformedUrl();
  RedisAddress address = {.password_file = password_file};
  RETURN_IF_ERROR(ConsumeUser(url, address));
  if (local) {
    if (!absl::StartsWith(url, "/")) return MalformedUrl();
    address.socket = std::string(url);
  } else {
    RETURN_IF_ERROR(ParseHost(url, address));
  }
  if (password_file.empty() && !address.user.empty()) {
    return absl::InvalidArgumentError("a user needs a password file");
  }
  if (!password_file.empty() && access(password_file.c_str(), R_OK) != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read the password file ", password_file, ": ",
                     std::strerror(errno)));
  }
  return NewRedisBackend(std::move(address), timeout);
}

}  // namespace tunerd::remote
