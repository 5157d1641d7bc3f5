#include "infiniband_exporter/sources/discovery/key_files.h"

#include <sys/stat.h>

#include <filesystem>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/log.h"
#include "infiniband_exporter/formats/keys.h"
#include "infiniband_exporter/mad/local_port.h"

namespace ibx::sources {
namespace {

std::string neighbors_beside(const std::string& path) {
  return std::filesystem::path(path).replace_filename("neighbors");
}

using FileVersion = std::array<std::int64_t, 4>;

FileVersion version_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  return {static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

Guid guid_of(const LocalPort& local) {
  for (const mad::LocalCandidate& port : mad::list_local_ports()) {
    if (port.device == local.device && port.number == local.number) return port.guid;
  }
  return 0;
}

}  // namespace

Result<mad::PortKeys> load_port_keys(const std::string& path) {
  auto keys = formats::Keys::load(path);
  if (!keys) return fail(keys.error());
  if (const auto common = keys->common_key()) return mad::PortKeys{*common};
  const auto text = read_text_file(neighbors_beside(path), 64 * kMebibyte);
  if (!text)
    return fail("{} has an M_Key for each port, which needs the subnet manager's neighbors file beside it: {}", path,
                text.error().message);
  auto neighbors = formats::parse_neighbors(*text);
  if (!neighbors) return fail("{} {}", neighbors_beside(path), neighbors.error().message);
  return mad::PortKeys{0, std::move(keys->by_port), std::move(*neighbors)};
}

std::shared_ptr<mad::Keyring> keyring_of(const std::string& path) {
  auto news =
      [path, neighbors = neighbors_beside(path), known = std::optional<std::pair<FileVersion, FileVersion>>(),
       trouble = std::make_shared<log::Condition>(
           "cannot read the new M_Keys", "the M_Keys are read again")]() mutable -> std::optional<mad::PortKeys> {
    const std::pair versions(version_of(path), version_of(neighbors));
    if (std::exchange(known, versions) == versions) return std::nullopt;
    auto keys = load_port_keys(path);
    trouble->report(keys ? "" : keys.error().message);
    return keys ? std::optional(std::move(*keys)) : std::nullopt;
  };
  return std::make_shared<mad::Keyring>(mad::Keyring::Source{std::move(news), guid_of});
}

}  // namespace ibx::sources
