#include "infiniband_exporter/sources/host/open_files.h"

#include <unistd.h>

#include <algorithm>

namespace ibx::host {
namespace {

constexpr long kMostKept = 512;

}  // namespace

OpenFiles::Files OpenFiles::take(std::size_t directory) {
  const std::scoped_lock lock(mutex_);
  return std::exchange(directories_[directory], {});
}

void OpenFiles::put_back(std::size_t directory, Files files) {
  const std::scoped_lock lock(mutex_);
  directories_[directory].swap(files);
}

// The kernel hands out the lowest free number, so this bounds the files of all devices together.
bool OpenFiles::may_keep(const Descriptor& file) {
  static const long limit = std::min(kMostKept, ::sysconf(_SC_OPEN_MAX) / 2);
  return file && file.get() < limit;
}

}  // namespace ibx::host
