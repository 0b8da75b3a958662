#pragma once

#include <memory>

#include "dnn/library.h"
#include "tuner/runner.h"
#include "tuner/worker/catalog.h"

namespace tunerd {

// The Runner that works on the process's first GPU. It makes its CUDA context
// at the first step, and cannot be used after a step has returned Aborted.
std::unique_ptr<Runner> NewGpuRunner(
    const Cudnn& cudnn,
    decltype(&Catalog::Create) new_catalog = Catalog::Create);

}  // namespace tunerd
