// Small questions about files, none of which throws.
#pragma once

#include <sys/types.h>

#include <string>

namespace tunerd {

bool PathExists(const std::string& path);

// Whether it is a file that this user may run.
bool IsProgram(const std::string& path);

// `path` from the root, with its symbolic links as they are.
std::string Absolute(const std::string& path);

// `path` from the root, with symbolic links resolved as far as it exists.
std::string Canonical(const std::string& path);

// The folder that holds an absolute path.
std::string ParentFolder(const std::string& path);

// Whether this user could create `folder` if need be, and files in it.
bool CanCreateIn(const std::string& folder);

// What can be read of an open file from `offset` on.
std::string ReadToEnd(int fd, off_t offset);

}  // namespace tunerd
