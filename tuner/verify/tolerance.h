#pragma once

#include <cstdint>

#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// How far a right kernel's output may be from the exact one, over the size of a
// typical output, when it is a sum of `terms` random products. A wrong kernel
// is typically off by 1 on this scale.
double Tolerance(v1::DataType dtype, v1::DataType compute_type,
                 const v1::Notes& notes, int64_t terms);

}  // namespace tunerd
