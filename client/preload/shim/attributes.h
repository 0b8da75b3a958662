// Which descriptors and attributes make up a plain convolution.
#pragma once

#include "client/preload/shim/shadow_descriptors.h"

namespace tunerd::preload {

// The arguments of a cudnnBackendSetAttribute that cuDNN has accepted.
struct Attribute {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count;
  const void* values;
};

// Gives a new descriptor a shadow if it could be part of such a convolution.
void RecordCreation(cudnnBackendDescriptor_t descriptor,
                    cudnnBackendDescriptorType_t type);

// Copies the attribute into the shadow. Returns false if the shim does not
// understand the attribute, its value, or a descriptor that it names. The
// caller must then remove the shadow.
bool RecordAttribute(ShadowDescriptor& shadow, const Attribute& attribute);

}  // namespace tunerd::preload
