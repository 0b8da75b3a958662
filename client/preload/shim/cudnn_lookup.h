// Gives the shim's replacements to a program that asks dlsym for cuDNN's
// functions.
#pragma once

#include "client/preload/framework.h"

namespace tunerd::preload {

// Whether the shim has a function of this name.
bool IsReplaced(const char* name);

// dlsym, for such a name and a library's handle. Where that finds the function
// of the process's libcudnn.so.9, it returns the replacement. Any other result
// is returned as it is, and dlerror reports the same either way. It takes the
// caller from its return address, so dlsym must jump here.
void* LookUpReplaced(void* handle, const char* name);

// The framework whose call of cudnnBackendFinalize this thread is in.
Framework FinalizingFramework();

}  // namespace tunerd::preload
