#include "infiniband_exporter/commands/site_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

std::string announcement_in(const std::string& directory) { return directory + "/daemon.url"; }

// Only a process that may write the file can hold this lock, and it ends with that process.
struct flock write_lock() {
  struct flock lock{};
  lock.l_type = F_WRLCK;
  return lock;
}

std::string local_host_of(const std::string& listen_address) {
  const std::string host = listen_address.substr(0, listen_address.rfind(':'));
  if (host == "[::]") return "[::1]";
  return host.empty() || host == "0.0.0.0" ? "127.0.0.1" : host;
}

bool is_denied(const std::string& path, int mode) {
  return ::access(path.c_str(), mode) != 0 && (errno == EACCES || errno == EROFS);
}

}  // namespace

Descriptor announce_daemon(const Config& config, int port) {
  // A command has no password, and a shard knows only its part.
  if (!config.state_directory_is_of_file || !config.web_config_path.empty() || config.shard.count > 1) return {};
  std::error_code ignored;
  std::filesystem::create_directories(config.state_directory, ignored);
  const std::string path = announcement_in(config.state_directory);
  if (find_daemon(config.state_directory)) return {};
  ::unlink(path.c_str());
  Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  const std::string url = fmt::format("http://{}:{}\n", local_host_of(config.listen_addresses.front()), port);
  struct flock lock = write_lock();
  const bool is_announced = file && write_all(file.get(), url) && ::fcntl(file.get(), F_OFD_SETLK, &lock) == 0 &&
                            ::fchmod(file.get(), S_IRUSR | S_IRGRP | S_IROTH) == 0;
  return is_announced ? std::move(file) : Descriptor();
}

std::optional<std::string> find_daemon(const std::string& directory) {
  const std::string path = announcement_in(directory);
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct flock lock = write_lock();
  if (!file || ::fcntl(file.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type != F_WRLCK) return std::nullopt;
  const auto url = read_file(path, kMebibyte);
  return url ? std::optional<std::string>(trim(*url)) : std::nullopt;
}

void drop_directory_out_of_reach(Config& config) {
  const std::string directory = config.state_directory;
  const bool exists = ::access(directory.c_str(), F_OK) == 0;
  if (config.state_writer) {
    if (!is_denied(exists ? directory : std::filesystem::path(directory).parent_path().string(), W_OK)) return;
    config.idle_flags.push_back(fmt::format("going without a memory, since this user cannot write {}", directory));
  } else {
    // A verdict on the fabric could miss a dead switch, and so keeps the directory and gets a doubt.
    const bool is_node_check_of_a_user =
        !config.collectors.has("switch") && is_denied(state::Database::path_in(directory), R_OK);
    if (exists && !is_node_check_of_a_user) return;
  }
  config.state_directory.clear();
  config.state_directory_is_of_file = false;
}

}  // namespace ibx::app
