#pragma once

#include <memory>
#include <string>

#include "cache/remote/backend.h"

namespace tunerd::remote {

// Returns the backend for redis://[USER@]HOST[:PORT][/DB],
// redis+unix://[USER@]/SOCKET or file:///FOLDER, without connecting to it.
//
// USER, SOCKET and FOLDER are taken literally, with no percent-encoding, so
// that a script can write "file://$folder" for any folder. An error never
// quotes the URL, because it might hold a password.
absl::StatusOr<std::unique_ptr<Backend>> BackendFor(
    absl::string_view url, const std::string& password_file,
    absl::Duration timeout);

}  // namespace tunerd::remote
