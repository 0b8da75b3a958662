// An owner for the descriptors of cuDNN's backend API.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "dnn/library.h"

namespace tunerd {

// Owns a backend descriptor, and those that were nested into it. Setters chain,
// and the first error of a chain comes out of Finalize.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  Descriptor(const Cudnn& cudnn, cudnnBackendDescriptorType_t type);

  // Uses, and does not own, someone else's descriptor.
  static Descriptor Borrow(const Cudnn& cudnn, cudnnBackendDescriptor_t raw);

  const Cudnn& cudnn() const { return *cudnn_; }
  cudnnBackendDescriptor_t get() const { return raw_.get(); }

  template <typename T>
  Descriptor& Set(Attribute name, Type type, const T& value) {
    return SetRaw(name, type, 1, &value);
  }
  Descriptor& SetInt(Attribute name, int64_t value);
  Descriptor& SetInts(Attribute name, absl::Span<const int64_t> values);
  Descriptor& SetRaw(Attribute name, Type type, size_t count,
                     const void* values);
  // Finalized descriptors, which this one then keeps alive.
  Descriptor& Nest(Attribute name, absl::Span<const Descriptor> parts);

  // `what` names the descriptor in an error.
  absl::Status Finalize(absl::string_view what);

  // Up to `most` values.
  template <typename T>
  absl::StatusOr<std::vector<T>> GetAll(Attribute name, Type type,
                                        int64_t most) const {
    std::vector<T> values(most);
    const absl::StatusOr<int64_t> count =
        GetRaw(name, type, most, values.data());
    if (!count.ok()) return count.status();
    values.resize(std::min(*count, most));
    return values;
  }
  template <typename T>
  absl::StatusOr<T> Get(Attribute name, Type type) const {
    T value{};
    const absl::StatusOr<int64_t> count = GetRaw(name, type, 1, &value);
    if (!count.ok()) return count.status();
    return value;
  }
  absl::StatusOr<int64_t> GetInt(Attribute name) const;
  // Returns how many values there are; `most` 0 asks only that.
  absl::StatusOr<int64_t> GetRaw(Attribute name, Type type, int64_t most,
                                 void* values) const;
  // Up to `most` nested descriptors of type `type`.
  absl::StatusOr<std::vector<Descriptor>> GetNested(
      Attribute name, cudnnBackendDescriptorType_t type, int64_t most) const;

 private:
  Descriptor(const Cudnn& cudnn, std::shared_ptr<void> raw)
      : cudnn_(&cudnn), raw_(std::move(raw)) {}

  const Cudnn* cudnn_;
  // Declared before raw_, so that they outlive it. Copies share the descriptor.
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> raw_;
  cudnnStatus_t first_error_ = CUDNN_STATUS_SUCCESS;
};

}  // namespace tunerd
