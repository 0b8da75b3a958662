#include "base/release.h"

namespace tunerd {

const char* Release() { return TUNERD_RELEASE; }

}  // namespace tunerd
