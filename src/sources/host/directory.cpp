#include "infiniband_exporter/sources/host/directory.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "infiniband_exporter/base/text.h"

namespace ibx::host {
namespace {

constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;

struct Entry {
  std::string name;
  std::uint64_t inode;
};

// Sorted. Without opendir, which would cost five more system calls for each directory.
std::vector<Entry> entries_of(const Descriptor& directory) {
  std::vector<Entry> entries;
  if (!directory || ::lseek(directory.get(), 0, SEEK_SET) != 0) return entries;
  alignas(dirent64) std::array<char, 8192> buffer;  // NOLINT(*-member-init)
  for (ssize_t size = 0; (size = ::syscall(SYS_getdents64, directory.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      if (entry->d_name[0] != '.') entries.push_back({entry->d_name, entry->d_ino});
      at += entry->d_reclen;
    }
  }
  std::ranges::sort(entries, {}, &Entry::name);
  return entries;
}

std::optional<std::string> read_value(const Descriptor& file) {
  std::array<char, 4096> buffer;  // NOLINT(*-member-init): sysfs gives a whole value in one read of a page.
  const ssize_t length = file ? ::pread(file.get(), buffer.data(), buffer.size(), 0) : -1;
  if (length < 0) return std::nullopt;
  return std::string(trim({buffer.data(), static_cast<std::size_t>(length)}));
}

Descriptor open_at(int directory, const std::string& name, int flags, ReadGate& gate) {
  Descriptor file(::openat(directory, name.c_str(), flags));
  if (!file && (errno == EMFILE || errno == ENFILE)) ++gate.shortages;
  return file;
}

}  // namespace

std::optional<double> parse_giga(std::string_view text) {
  const auto value = parse_double(next_word(text));
  return value && *value >= 0 ? std::optional(*value * 1e9) : std::nullopt;
}

Directory::Directory(const std::string& path, ReadGate& gate)
    : Directory(open_at(AT_FDCWD, path, kDirectoryFlags, gate), ReadGate::Key(""), gate) {}

Directory Directory::operator/(const std::string& name) const {
  return {fd_ ? open_at(fd_.get(), name, kDirectoryFlags, *gate_) : Descriptor(-1), key_ / name, *gate_};
}

std::vector<std::string> Directory::list() const {
  std::vector<std::string> names;
  for (Entry& entry : entries_of(fd_)) names.push_back(std::move(entry.name));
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

std::size_t Directory::subdirectory_count() const {
  struct stat status{};
  return fd_ && ::fstat(fd_.get(), &status) == 0 && status.st_nlink > 2 ? status.st_nlink - 2 : 0;
}

bool Directory::has(const std::string& name) const { return fd_ && ::faccessat(fd_.get(), name.c_str(), F_OK, 0) == 0; }

std::string Directory::link_target(const std::string& name) const {
  std::array<char, PATH_MAX> buffer{};
  if (!fd_ || ::readlinkat(fd_.get(), name.c_str(), buffer.data(), buffer.size() - 1) < 0) return {};
  return std::string(split(buffer.data(), '/').back());
}

Descriptor Directory::open(const std::string& name) const {
  return open_at(fd_.get(), name, O_RDONLY | O_CLOEXEC, *gate_);
}

std::string Directory::text(const std::string& name) const {
  return fd_ ? gate_->pass(key_ / name, [&] { return read_value(open(name)); }).value_or("") : "";
}

std::optional<std::uint64_t> Directory::number(const std::string& name) const {
  const std::string value = text(name);
  return parse_integer(std::string_view(value).substr(0, value.find(':')));
}

std::optional<double> Directory::giga(const std::string& name) const { return parse_giga(text(name)); }

std::optional<std::uint32_t> Directory::word_at(const std::string& name, std::size_t offset) const {
  return gate_->pass(key_ / name, [&]() -> std::optional<std::uint32_t> {
    std::uint32_t word = 0;
    if (::pread(open(name).get(), &word, sizeof word, static_cast<off_t>(offset)) != sizeof word) return std::nullopt;
    return le32toh(word);
  });
}

Counters Directory::counters(OpenFiles& open_files, std::string_view first) const {
  std::vector<Entry> entries = entries_of(fd_);
  if (const auto found = std::ranges::find(entries, first, &Entry::name); found != entries.end())
    std::rotate(entries.begin(), found, found + 1);
  OpenFiles::Files earlier = open_files.take(key_.hash);
  OpenFiles::Files kept;
  Counters values;
  for (Entry& entry : entries) {
    const auto read_counter = [&] {
      const auto found = earlier.find(entry.inode);
      Descriptor file = found != earlier.end() && found->second ? std::move(found->second) : open(entry.name);
      const auto value = parse_decimal(read_value(file).value_or(""));
      if (value && OpenFiles::may_keep(file)) kept.emplace(entry.inode, std::move(file));
      return value;
    };
    if (const auto value = gate_->pass(key_ / entry.name, read_counter, ReadGate::Retry::with_back_off)) {
      values.emplace_hint(values.end(), std::move(entry.name), *value);
    }
  }
  open_files.put_back(key_.hash, std::move(kept));
  return values;
}

}  // namespace ibx::host
