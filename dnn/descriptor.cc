#include "dnn/descriptor.h"

#include "base/status.h"

namespace tunerd {
namespace {

std::vector<cudnnBackendDescriptor_t> RawDescriptors(
    absl::Span<const Descriptor> descriptors) {
  std::vector<cudnnBackendDescriptor_t> raw;
  raw.reserve(descriptors.size());
  for (const Descriptor& each : descriptors) raw.push_back(each.get());
  return raw;
}

}  // namespace

Descriptor::Descriptor(const Cudnn& cudnn, cudnnBackendDescriptorType_t type)
    : cudnn_(&cudnn) {
  cudnnBackendDescriptor_t raw = nullptr;
  first_error_ = cudnn.BackendCreateDescriptor(type, &raw);
  if (raw != nullptr) raw_.reset(raw, cudnn.BackendDestroyDescriptor);
}

Descriptor Descriptor::Borrow(const Cudnn& cudnn,
                              cudnnBackendDescriptor_t raw) {
  return {cudnn, std::shared_ptr<void>(std::shared_ptr<void>(), raw)};
}

Descriptor& Descriptor::SetInt(Attribute name, int64_t value) {
  return Set(name, CUDNN_TYPE_INT64, value);
}

Descriptor& Descriptor::SetInts(Attribute name,
                                absl::Span<const int64_t> values) {
  return SetRaw(name, CUDNN_TYPE_INT64, values.size(), values.data());
}

Descriptor& Descriptor::SetRaw(Attribute name, Type type, size_t count,
                               const void* values) {
  if (first_error_ == CUDNN_STATUS_SUCCESS) {
    first_error_ = cudnn_->BackendSetAttribute(
        get(), name, type, static_cast<int64_t>(count), values);
  }
  return *this;
}

Descriptor& Descriptor::Nest(Attribute name,
                             absl::Span<const Descriptor> parts) {
  if (parts.empty()) return *this;
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  return SetRaw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, parts.size(),
                RawDescriptors(parts).data());
}

absl::Status Descriptor::Finalize(absl::string_view what) {
  if (first_error_ == CUDNN_STATUS_SUCCESS) {
    first_error_ = cudnn_->BackendFinalize(get());
  }
  return cudnn_->Check(first_error_, what);
}

absl::StatusOr<int64_t> Descriptor::GetInt(Attribute name) const {
  return Get<int64_t>(name, CUDNN_TYPE_INT64);
}

absl::StatusOr<int64_t> Descriptor::GetRaw(Attribute name, Type type,
                                           int64_t most, void* values) const {
  int64_t count = 0;
  const cudnnStatus_t status =
      cudnn_->BackendGetAttribute(get(), name, type, most, &count, values);
  if (status == CUDNN_STATUS_SUCCESS) return count;
  return cudnn_->Check(status, absl::StrCat("reading attribute ", name));
}

absl::StatusOr<std::vector<Descriptor>> Descriptor::GetNested(
    Attribute name, cudnnBackendDescriptorType_t type, int64_t most) const {
  std::vector<Descriptor> nested;
  if (most == 0) return nested;
  nested.reserve(most);
  for (int64_t i = 0; i < most; ++i) nested.emplace_back(*cudnn_, type);
  ASSIGN_OR_RETURN(const int64_t count,
                   GetRaw(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most,
                          RawDescriptors(nested).data()));
  nested.erase(nested.begin() + std::min(count, most), nested.end());
  return nested;
}

}  // namespace tunerd
