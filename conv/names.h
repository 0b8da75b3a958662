// The words by which people, scripts and the cache's columns name things.
#pragma once

#include <string>

#include "tunerd/v1/entry.pb.h"
#include "tunerd/v1/tuner.pb.h"

namespace tunerd {

// The value's name in the .proto, in lower case and without the enum's prefix:
// "fwd", "bf16", "nhwc", "wrong_result". Empty if unspecified or unknown.
const std::string& Name(v1::Api value);
const std::string& Name(v1::Pass value);
const std::string& Name(v1::DataType value);
const std::string& Name(v1::Layout value);
const std::string& Name(v1::Mode value);
const std::string& Name(v1::MathType value);
const std::string& Name(v1::Effort value);
const std::string& Name(v1::Provisional value);
const std::string& Name(v1::Failure::Cause value);
const std::string& Name(v1::Outcome value);
const std::string& Name(v1::MissReason value);

// "9.19.0".
std::string FormatCudnn(const v1::CudnnVersion& cudnn);

// A canonical problem on one line, for logs and messages.
std::string Describe(const v1::Problem& problem);

}  // namespace tunerd
