// A tunerd that only listens on its --socket. With MOCK_DAEMON_COMPLAINT set,
// it prints that and fails.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  alarm(120);  // In case its test dies.
  if (const char* complaint = std::getenv("MOCK_DAEMON_COMPLAINT")) {
    std::cerr << complaint << '\n';
    return 1;
  }
  std::cout << "started\n" << std::flush;

  const std::vector<std::string> arguments(argv, argv + argc);
  const std::string& path = *++std::ranges::find(arguments, "--socket");
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  unlink(path.c_str());
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  if (bind(listener, reinterpret_cast<sockaddr*>(&address), sizeof address) !=
          0 ||
      listen(listener, SOMAXCONN) != 0) {
    return 1;
  }
  pause();
}
