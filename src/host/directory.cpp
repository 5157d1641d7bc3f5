#include "infiniband_exporter/host/directory.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <climits>

#include "infiniband_exporter/base/text.h"

namespace ibx::host {
namespace {

constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

}  // namespace

Directory::Directory(const std::string& path, ReadGate& gate)
    : Directory(Descriptor(::open(path.c_str(), kDirectoryFlags)), ReadGate::Key(""), gate) {}

Directory Directory::operator/(const std::string& name) const {
  return {Descriptor(fd_ ? ::openat(fd_.get(), name.c_str(), kDirectoryFlags) : -1), key_ / name, *gate_};
}

// Without opendir, which would cost five more system calls for each directory.
std::vector<std::string> Directory::list() const {
  std::vector<std::string> names;
  if (!fd_ || ::lseek(fd_.get(), 0, SEEK_SET) != 0) return names;
  alignas(dirent64) std::array<char, 8192> buffer;  // NOLINT(*-member-init)
  for (ssize_t size = 0; (size = ::getdents64(fd_.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
      at += entry->d_reclen;
    }
  }
  std::ranges::sort(names);
  return names;
}

std::vector<unsigned> Directory::list_numbers() const {
  std::vector<unsigned> numbers;
  for (const std::string& name : list()) {
    if (const auto number = parse_decimal(name)) numbers.push_back(static_cast<unsigned>(*number));
  }
  std::ranges::sort(numbers);
  return numbers;
}

bool Directory::has(const std::string& name) const { return fd_ && ::faccessat(fd_.get(), name.c_str(), F_OK, 0) == 0; }

std::string Directory::link_target(const std::string& name) const {
  std::array<char, PATH_MAX> buffer{};
  if (!fd_ || ::readlinkat(fd_.get(), name.c_str(), buffer.data(), buffer.size() - 1) < 0) return {};
  return std::string(split(buffer.data(), '/').back());
}

std::optional<std::string> Directory::read(const std::string& name) const {
  const Descriptor file(::openat(fd_.get(), name.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 4096> buffer;  // NOLINT(*-member-init): sysfs gives a whole value in one read of a page.
  const ssize_t length = file ? ::read(file.get(), buffer.data(), buffer.size()) : -1;
  if (length < 0) return std::nullopt;
  return std::string(trim({buffer.data(), static_cast<std::size_t>(length)}));
}

std::string Directory::text(const std::string& name) const {
  return fd_ ? gate_->pass(key_ / name, [&] { return read(name); }).value_or("") : "";
}

std::optional<std::uint64_t> Directory::number(const std::string& name) const {
  const std::string value = text(name);
  return parse_integer(std::string_view(value).substr(0, value.find(':')));
}

Counters Directory::counters(std::string_view first) const {
  std::vector<std::string> names = list();
  if (const auto found = std::ranges::find(names, first); found != names.end())
    std::rotate(names.begin(), found, found + 1);
  Counters values;
  for (std::string& name : names) {
    const auto read_counter = [&] { return parse_decimal(read(name).value_or("")); };
    if (const auto value = gate_->pass(key_ / name, read_counter, ReadGate::Retry::with_back_off)) {
      values.emplace_hint(values.end(), std::move(name), *value);
    }
  }
  return values;
}

}  // namespace ibx::host
