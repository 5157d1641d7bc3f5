#include "infiniband_exporter/state/directory.h"

#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/state/database.h"

namespace ibx::state {

std::string Directory::claim(const std::string& scope) {
  if (locks_.contains(scope)) return scope;
  std::filesystem::create_directories(path_);
  if (scope.empty()) return scope;
  const std::string path = fmt::format("{}/{}.lock", path_, scope);
  auto lock = lock_file(path);
  if (!lock && lock.error().cause == Error::Cause::unavailable) return "";
  if (!lock) throw std::runtime_error(lock.error().message);
  hand_over(path);
  locks_[scope] = std::move(*lock);
  return scope;
}

Directory::FileId Directory::identify_database() const {
  struct stat status{};
  return ::stat(Database::path_in(path_).c_str(), &status) == 0 ? status.st_ino : 0;
}

Result<std::string> Directory::set_aside(FileId damaged, WallTime now) const {
  const std::string path = Database::path_in(path_);
  std::string aside = format_rfc3339(now);
  std::erase(aside, ':');
  aside = fmt::format("{}.damaged-{}", path, aside);
  if (identify_database() != damaged) return path + ".damaged-*";
  // Its journal goes first, or SQLite would apply it to the next database.
  std::rename((path + "-journal").c_str(), (aside + "-journal").c_str());
  if (std::rename(path.c_str(), aside.c_str()) != 0) return fail("cannot set it aside: {}", errno_text(errno));
  return aside;
}

void Directory::hand_over(const std::string& file) const {
  struct stat directory{};
  struct stat status{};
  if (::geteuid() != 0 || ::stat(path_.c_str(), &directory) != 0 || ::lstat(file.c_str(), &status) != 0) return;
  // A file with a second name may be anything that the directory's owner has linked there.
  if (status.st_uid == 0 && directory.st_uid != 0 && S_ISREG(status.st_mode) && status.st_nlink == 1) {
    std::ignore = ::lchown(file.c_str(), directory.st_uid, directory.st_gid);
  }
}

}  // namespace ibx::state
