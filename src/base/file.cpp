#include "infiniband_exporter/base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <utf8.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

namespace ibx {
namespace {

constexpr mode_t kReadableByAll = 0644;

// Its byte-order mark tells the order.
Result<std::string> decode_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return fail("its UTF-16 text is cut short");
  std::u16string units(bytes.size() / 2, u'\0');
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (units.front() != u'\ufeff') ::swab(bytes.data(), units.data(), static_cast<ssize_t>(bytes.size()));
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    return fail("its UTF-16 text is damaged");
  }
}

// Another user's link could lead root's output to any file, and so is refused.
Result<std::string> follow_links(std::filesystem::path path) {
  constexpr int kMostLinks = 8;
  for (int count = 0; count <= kMostLinks; ++count) {
    struct stat link{};
    if (::lstat(path.c_str(), &link) != 0 || !S_ISLNK(link.st_mode)) return path.string();
    if (link.st_uid != 0 && link.st_uid != ::geteuid())
      return fail("cannot write {}: it is another user's symbolic link", path.string());
    std::error_code ignored;
    path = path.parent_path() / std::filesystem::read_symlink(path, ignored);
  }
  return fail("cannot write {}: {}", path.string(), errno_text(ELOOP));
}

}  // namespace

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return fail("cannot read {}: {}", path, errno_text(errno));
  struct stat status{};
  const std::size_t size = ::fstat(file.get(), &status) == 0 ? status.st_size : 0;
  const auto too_large = [&] { return fail("{} is larger than the limit of {} MiB", path, limit / kMebibyte); };
  if (size > limit) return too_large();
  std::string bytes;
  bytes.reserve(size);
  std::array<char, 16384> buffer{};
  for (;;) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail("cannot read {}: {}", path, errno_text(errno));
    bytes.append(buffer.data(), static_cast<std::size_t>(count));
    if (bytes.size() > limit) return too_large();
  }
}

Result<std::string> decode_text(std::string bytes) {
  if (bytes.starts_with("\x1f\x8b")) return fail("it is compressed; unpack it first");
  if (bytes.starts_with("PK\x03\x04")) return fail("it is a workbook or an archive; save it as text, such as CSV");
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    auto text = decode_utf16(bytes);
    if (!text) return text;
    bytes = std::move(*text);
  }
  if (bytes.find('\0') != std::string::npos) return fail("it holds NUL bytes; save it as UTF-8 text");
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  return bytes;
}

Result<std::string> read_text_file(const std::string& path, std::size_t limit) {
  auto bytes = read_file(path, limit);
  if (!bytes) return bytes;
  auto text = decode_text(std::move(*bytes));
  if (!text) return fail("cannot read {}: {}", path, text.error().message);
  return text;
}

Result<> write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(fd, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return fail("{}", errno_text(errno));
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return {};
}

Result<Descriptor> lock_file(const std::string& path) {
  // O_CREAT comes second because fs.protected_regular refuses it on another user's file in /tmp.
  constexpr int kFlags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  int fd = ::open(path.c_str(), kFlags);
  if (fd < 0 && errno == ENOENT) fd = ::open(path.c_str(), kFlags | O_CREAT, kReadableByAll);
  if (fd < 0 && errno == ELOOP) return fail("the lock file {} is a symbolic link", path);
  if (fd < 0) return fail("cannot open the lock file {}: {}", path, errno_text(errno));
  Descriptor file(fd);
  if (::flock(fd, LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) return fail(Error::Cause::unavailable, "another run holds the lock {}", path);
  return fail("cannot lock {}: {}", path, errno_text(errno));
}

Result<AtomicFile> AtomicFile::create(const std::string& named) {
  const auto target = follow_links(named);
  if (!target) return fail(target.error());
  const std::string& path = *target;
  struct stat existing{};
  if (::stat(path.c_str(), &existing) == 0 && !S_ISREG(existing.st_mode)) {
    return fail("cannot write {}: it is not a regular file", path);
  }
  const std::size_t name_start = path.rfind('/') + 1;  // Wraps to 0 for a bare name.
  const std::string directory = name_start == 0 ? "./" : path.substr(0, name_start);
  AtomicFile output;
  output.path_ = path;
  output.staging_path_ = directory + "." + path.substr(name_start) + ".tmp";
  output.file_ = Descriptor(::open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kReadableByAll));
  if (!output.file_) {  // NFS, among others, has no unnamed files.
    ::unlink(output.staging_path_.c_str());
    constexpr int kFlags = O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC;
    output.file_ = Descriptor(::open(output.staging_path_.c_str(), kFlags, kReadableByAll));
    output.staged_ = true;
  }
  if (!output.file_ || ::fchmod(output.file_.get(), kReadableByAll) != 0) return output.failure();
  return output;
}

AtomicFile::~AtomicFile() {
  if (file_ && staged_) ::unlink(staging_path_.c_str());
}

tl::unexpected<Error> AtomicFile::failure() const { return fail("cannot write {}: {}", path_, errno_text(errno)); }

Result<> AtomicFile::write(std::string_view bytes) {
  const auto written = write_all(file_.get(), bytes);
  if (!written) return fail("cannot write {}: {}", path_, written.error().message);
  // The disk starts on it now, which leaves commit() little to wait for. That one reports any failure.
  ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  return {};
}

Result<> AtomicFile::commit() {
  if (::fdatasync(file_.get()) != 0) return failure();
  if (!staged_) {
    ::unlink(staging_path_.c_str());
    const std::string unnamed = fmt::format("/proc/self/fd/{}", file_.get());
    if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, staging_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) return failure();
    staged_ = true;
  }
  if (std::rename(staging_path_.c_str(), path_.c_str()) != 0) return failure();
  staged_ = false;
  return {};
}

}  // namespace ibx
