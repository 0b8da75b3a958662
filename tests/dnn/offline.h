// The real cuDNN with no GPU: given a device's properties, it still lists
// engines and builds plans.
#pragma once

#include "dnn/graph.h"

namespace tunerd {

// The cuDNN that the project was built against.
const Cudnn& TestCudnn();

// An H200, as cuDNN described it.
Target OfflineTarget();

}  // namespace tunerd
