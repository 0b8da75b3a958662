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

// Gives a new descriptor a note if it could be part of such a convolution.
void NoteCreation(cudnnBackendDescriptor_t descriptor,
                  cudnnBackendDescriptorType_t type);

// False if the shim does not understand the attribute, its value, or a
// descriptor that it names. The note is then to be forgotten.
bool NoteAttribute(ShadowDescriptor& note, const Attribute& attribute);

}  // namespace tunerd::preload
