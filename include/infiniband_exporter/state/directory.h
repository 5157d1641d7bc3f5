#pragma once

#include <map>
#include <string>
#include <vector>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/time.h"

namespace ibx::state {

// The files of a state directory around its database. Not thread-safe.
class Directory {
 public:
  using FileId = std::uint64_t;  // 0: there is no such file.

  explicit Directory(std::string path) : path_(std::move(path)) {}

  // Whether this process may write the scope, which it then may until it ends. Creates the directory, also if it has
  // been deleted since the last call. Throws if it cannot be written.
  bool claim(const std::string& scope);
  void release() { locks_.clear(); }
  bool is_claimed_by_another_process() const;

  FileId identify_database() const;

  // The files that keep what could not be read. Until an operator deletes them, the memory counts as incomplete.
  std::vector<std::string> damaged_files() const;
  std::string name_for_damaged_file(WallTime now) const;
  // Renames the database, unless another process has already replaced `damaged`. Returns the new name.
  Result<std::string> set_aside(FileId damaged, WallTime now) const;

  // Gives a file that root made to the directory's owner, so that `sudo ... check` does not lock the service out.
  void hand_over(const std::string& file) const;

 private:
  std::string path_;
  std::map<std::string, Descriptor> locks_;
};

}  // namespace ibx::state
