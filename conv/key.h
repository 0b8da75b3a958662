// Texts that identify problems and keys: two are equal exactly if their texts
// are. Protobuf's serialization does not promise that.
#pragma once

#include <string>

#include "tunerd/v1/entry.pb.h"

namespace tunerd {

// Of a canonical problem. Caches store this text: it must never change.
std::string ProblemKey(const v1::Problem& problem);

// Of a device model, cuDNN version and canonical problem together.
std::string FullKey(const v1::Key& key);

}  // namespace tunerd
