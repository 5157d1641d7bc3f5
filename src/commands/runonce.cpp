#include <sys/stat.h>

#include "infiniband_exporter/app/exporter.h"
#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/commands/commands.h"

namespace ibx::app {

Result<> run_once(const Config& config) {
  const auto lock = lock_file(config.lock_path);
  if (!lock) return fail(lock.error());
  // Whatever the umask, or a run by root would lock the cron job's user out. It fails for another user's file.
  if (struct stat file{};
      ::fstat(lock->get(), &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0 && file.st_nlink == 1)
    ::fchmod(lock->get(), file.st_mode | S_IRGRP | S_IROTH);
  // Opened first, so that a bad path costs the fabric nothing.
  std::optional<AtomicFile> file;
  if (config.output_path != "-") {
    auto created = AtomicFile::create(config.output_path);
    if (!created) return fail(created.error());
    file.emplace(std::move(*created));
  }
  const auto exporter = Exporter::create(config);
  if (!exporter) return fail(exporter.error());
  // Discovery and every device have limits of their own.
  const auto batch = (*exporter)->main().scrape({.deadline = Steady::now() + kLongestDuration});
  if (!batch) return fail(batch.error());

  Result<> written;
  batch->write([&](std::string_view bytes) {
    written = file ? file->write(bytes) : write_all(STDOUT_FILENO, bytes);
    return written.has_value();
  });
  if (!written && !file) return fail("cannot write to standard output: {}", written.error().message);
  return written && file ? file->commit() : written;
}

}  // namespace ibx::app
