#pragma once

#include <map>
#include <string>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/time.h"

namespace ibx::state {

// The files of a state directory around its database. Not thread-safe.
class Directory {
 public:
  using FileId = std::uint64_t;  // 0: there is no such file.

  explicit Directory(std::string path) : path_(std::move(path)) {}

  // Returns `scope` if this process may write it, which it then may until it ends; else "". Creates the directory.
  // Throws if that cannot be written.
  std::string claim(const std::string& scope);

  FileId identify_database() const;

  // Renames the database, unless another process has already replaced `damaged`. Returns the new name.
  Result<std::string> set_aside(FileId damaged, WallTime now) const;

  // Gives a file that root made to the directory's owner, so that `sudo ... check` does not lock the service out.
  void hand_over(const std::string& file) const;

 private:
  std::string path_;
  std::map<std::string, Descriptor> locks_;
};

}  // namespace ibx::state
