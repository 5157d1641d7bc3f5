#pragma once

#include <map>
#include <mutex>
#include <string>

#include "infiniband_exporter/base/descriptor.h"

namespace ibx::host {

// Counter files that stay open from one reading to the next, since opening and closing one costs more than reading it.
// sysfs makes the value anew for each read at offset 0. Thread-safe.
class OpenFiles {
 public:
  // By inode, so that a file that was replaced is never taken for the old one.
  using Files = std::map<std::uint64_t, Descriptor>;

  // A thread has a directory's files to itself until it puts them back, so one that hangs holds up no other.
  Files take(std::size_t directory);
  void put_back(std::size_t directory, Files files);

  // A host can have hundreds of virtual functions; sockets and pipes must still find a descriptor.
  static bool may_keep(const Descriptor& file);

 private:
  std::mutex mutex_;
  std::map<std::size_t, Files> directories_;
};

}  // namespace ibx::host
