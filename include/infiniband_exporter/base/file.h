#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/result.h"

namespace ibx {

inline constexpr std::size_t kMebibyte = std::size_t{1} << 20U;

// Refuses a file of more than `limit` bytes. Errors name the path.
Result<std::string> read_file(const std::string& path, std::size_t limit);

// Turns text as editors save it (UTF-8, or UTF-16 with a byte-order mark) into UTF-8.
Result<std::string> decode_text(std::string bytes);
Result<std::string> read_text_file(const std::string& path, std::size_t limit);

Result<> write_all(int fd, std::string_view bytes);

// An exclusive flock, held while the descriptor lives; `unavailable` if another holds it. Never waits, and never
// follows a symbolic link.
Result<Descriptor> lock_file(const std::string& path);

// Replaces a file, or the target of a symbolic link, in one step, with mode 0644. Until commit() succeeds the old file
// is untouched, and a process that is killed leaves at most one hidden file, which the next run removes.
class AtomicFile {
 public:
  static Result<AtomicFile> create(const std::string& named);
  AtomicFile(AtomicFile&&) = default;
  ~AtomicFile();

  Result<> write(std::string_view bytes);
  Result<> commit();

 private:
  AtomicFile() = default;
  tl::unexpected<Error> failure() const;

  std::string path_;
  std::string staging_path_;
  Descriptor file_;
  bool staged_ = false;  // The file has staging_path_ as its name.
};

}  // namespace ibx
