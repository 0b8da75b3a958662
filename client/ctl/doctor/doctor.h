// `tunerctl doctor`: checks what tunerd depends on, and names the cause and the
// fix of each fault.
#pragma once

#include <string>

#include "client/ctl/command.h"
#include "client/ctl/flags/cudnn_choice.h"

namespace tunerd::ctl {

// Writes a row for each check, and starts no daemon. `db` is the one cache to
// check; if it is empty, those that `globals` selects are checked.
Exit RunDoctor(const Globals& globals, const CudnnChoice& cudnn,
               const std::string& db, Console& out);

}  // namespace tunerd::ctl
