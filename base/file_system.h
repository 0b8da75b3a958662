// What kind of file system a path is on. A path that does not exist yet is on
// that of its nearest existing parent.
#pragma once

#include <sys/statvfs.h>
#include <sys/vfs.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace tunerd {

inline std::optional<struct statfs> StatFileSystem(const std::string& path) {
  std::error_code error;
  std::filesystem::path at = std::filesystem::absolute(path, error);
  struct statfs info = {};
  while (statfs(at.c_str(), &info) != 0) {
    if (!at.has_relative_path()) return std::nullopt;
    at = at.parent_path();
  }
  return info;
}

// Whether statfs's f_type names a file system that several machines share.
// FUSE counts as local: containers' root folders often are FUSE.
inline bool IsNetworkFileSystemType(uint32_t type) {
  switch (type) {
    case 0x00006969:  // NFS
    case 0x0000517b:  // SMB
    case 0xfe534d42:  // SMB2
    case 0xff534d42:  // CIFS
    case 0x0bd00bd0:  // Lustre
    case 0x47504653:  // GPFS
    case 0x19830326:  // BeeGFS
    case 0x00c36400:  // CephFS
    case 0x18031977:  // WekaFS
    case 0xaad7aaea:  // PanFS
    case 0x20030528:  // OrangeFS
    case 0x5346414f:  // OpenAFS
    case 0x6b414653:  // kAFS
    case 0x73757245:  // Coda
    case 0x01161970:  // GFS2
    case 0x7461636f:  // OCFS2
      return true;
    default:
      return false;
  }
}

inline bool IsNetworkFileSystem(const std::string& path) {
  const auto info = StatFileSystem(path);
  return info && IsNetworkFileSystemType(static_cast<uint32_t>(info->f_type));
}

inline bool IsReadOnlyFileSystem(const std::string& path) {
  const auto info = StatFileSystem(path);
  return info && (info->f_flags & ST_RDONLY) != 0;
}

}  // namespace tunerd
