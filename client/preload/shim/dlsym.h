// The shim replaces dlsym, to reach programs that load cuDNN at run time.
#pragma once

#include "base/libc_dlsym.h"

namespace tunerd::preload {

// The dlsym that the process would have had without the shim: the C library's,
// or that of a library which is preloaded after the shim.
Dlsym NextDlsym();

}  // namespace tunerd::preload
