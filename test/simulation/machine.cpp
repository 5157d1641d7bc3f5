#include "simulation/machine.h"

#include <sqlite3.h>

#include <map>
#include <mutex>

namespace ibx::simulation {
namespace {

std::atomic<Disk> disk_state = Disk::healthy;
sqlite3_vfs* real_vfs = nullptr;

// A file's methods with three of them replaced, followed by the real ones.
struct Methods {
  sqlite3_io_methods own;
  const sqlite3_io_methods* real;
};

const sqlite3_io_methods& real_methods(sqlite3_file* file) {
  return *reinterpret_cast<const Methods*>(file->pMethods)->real;
}

int open_file(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags, int* granted_flags) {
  static std::mutex mutex;
  static std::map<const sqlite3_io_methods*, Methods> replaced;
  const int status = real_vfs->xOpen(real_vfs, name, file, flags, granted_flags);
  if (file->pMethods == nullptr) return status;
  Methods methods{*file->pMethods, file->pMethods};
  methods.own.xSync = [](sqlite3_file* /*file*/, int /*flags*/) { return SQLITE_OK; };
  methods.own.xLock = [](sqlite3_file* own, int level) {
    return disk_state == Disk::busy ? SQLITE_BUSY : real_methods(own).xLock(own, level);
  };
  methods.own.xWrite = [](sqlite3_file* own, const void* bytes, int count, sqlite3_int64 offset) {
    return disk_state == Disk::full ? SQLITE_FULL : real_methods(own).xWrite(own, bytes, count, offset);
  };
  const std::scoped_lock lock(mutex);
  file->pMethods = &replaced.try_emplace(file->pMethods, methods).first->second.own;
  return status;
}

}  // namespace

void set_disk(Disk state) {
  static sqlite3_vfs vfs;
  if (real_vfs == nullptr) {
    real_vfs = sqlite3_vfs_find(nullptr);
    vfs = *real_vfs;
    vfs.zName = "simulation";
    vfs.xOpen = open_file;
    // A lock that another thread really holds is still waited for.
    vfs.xSleep = [](sqlite3_vfs* /*vfs*/, int microseconds) {
      return disk_state == Disk::busy ? microseconds : real_vfs->xSleep(real_vfs, microseconds);
    };
    sqlite3_vfs_register(&vfs, /*makeDflt=*/1);
  }
  disk_state = state;
}

}  // namespace ibx::simulation
