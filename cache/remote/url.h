#pragma once

#include <memory>
#include <string>

#include "cache/remote/backend.h"

namespace tunerd::remote {

// The backend for redis://[USER@]HOST[:PORT][/DB], redis+unix://[USER@]/SOCKET
// or file:///FOLDER. Touches neither network nor folder. InvalidArgument never
// quotes the URL, which might hold a password.
absl::StatusOr<std::unique_ptr<Backend>> BackendFor(
    absl::string_view url, const std::string& password_file,
    absl::Duration timeout);

}  // namespace tunerd::remote
