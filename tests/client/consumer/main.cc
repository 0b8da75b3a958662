#include <tunerd/client.h>

#if defined(GOOGLE_PROTOBUF_VERSION) || defined(ABSL_NAMESPACE_BEGIN)
#error "the public header includes one of tunerd's own dependencies"
#endif

int main() {
  tunerd::client::Client client;
  const auto choice = client.ChooseAlgorithm(nullptr, {});
  return !choice.ok() && !choice.reason.empty() ? 0 : 1;
}
