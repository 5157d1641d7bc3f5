#include "infiniband_exporter/state/directory.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "infiniband_exporter/base/calendar.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/state/database.h"

namespace ibx::state {

namespace {

constexpr std::string_view kDamagedPrefix = "state.db.damaged-";

template <class Matches>
std::vector<std::filesystem::path> files_in(const std::string& directory, Matches matches) {
  std::vector<std::filesystem::path> paths;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory, ignored)) {
    if (matches(entry.path().filename().string())) paths.push_back(entry.path());
  }
  std::ranges::sort(paths);
  return paths;
}

bool is_file_at(const Descriptor& file, const std::string& path) {
  struct stat open{};
  struct stat named{};
  return ::fstat(file.get(), &open) == 0 && ::lstat(path.c_str(), &named) == 0 && open.st_ino == named.st_ino;
}

}  // namespace

bool Directory::claim(const std::string& scope) {
  const std::string path = fmt::format("{}/{}.lock", path_, scope);
  if (const auto held = locks_.find(scope); held != locks_.end() && is_file_at(held->second, path)) return true;
  locks_.erase(scope);
  std::filesystem::create_directories(path_);
  if (scope.empty()) return false;
  auto lock = lock_file(path);
  if (!lock && lock.error().cause == Error::Cause::unavailable) return false;
  if (!lock) throw std::runtime_error(lock.error().message);
  hand_over(path);
  locks_[scope] = std::move(*lock);
  return true;
}

bool Directory::is_claimed_by_another_process() const {
  const auto locks = files_in(path_, [](const std::string& name) { return name.ends_with(".lock"); });
  return std::ranges::any_of(
      locks, [&](const std::filesystem::path& path) { return !locks_.contains(path.stem()) && !lock_file(path); });
}

std::vector<std::string> Directory::damaged_files() const {
  const auto paths = files_in(
      path_, [](const std::string& name) { return name.starts_with(kDamagedPrefix) && !name.ends_with("-journal"); });
  return {paths.begin(), paths.end()};
}

std::string Directory::name_for_damaged_file(WallTime now) const {
  std::string time = format_rfc3339(now);
  std::erase(time, ':');
  return fmt::format("{}/{}{}", path_, kDamagedPrefix, time);
}

Directory::FileId Directory::identify_database() const {
  struct stat status{};
  return ::stat(Database::path_in(path_).c_str(), &status) == 0 ? status.st_ino : 0;
}

Result<std::string> Directory::set_aside(FileId damaged, WallTime now) const {
  const std::string path = Database::path_in(path_);
  std::string aside = name_for_damaged_file(now);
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
