#pragma once

namespace tunerd {

// tunerd's release, such as "0.1.0".
const char* Release();

}  // namespace tunerd
