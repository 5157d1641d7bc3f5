#include "infiniband_exporter/metrics/process.h"

#include <dirent.h>
#include <sys/resource.h>

#include <ctime>

#include "infiniband_exporter/base/file.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/base/time.h"

namespace ibx::metrics {
namespace {

Catalogue catalogue;
const Family& kCpu = catalogue.counter("process_cpu_seconds_total", {}, "User and system CPU time spent.");
const Family& kOpenFds = catalogue.gauge("process_open_fds", {}, "Open file descriptors.");
const Family& kMaxFds = catalogue.gauge("process_max_fds", {}, "Limit on open file descriptors.");
const Family& kResident = catalogue.gauge("process_resident_memory_bytes", {}, "Resident memory.");
const Family& kVirtual = catalogue.gauge("process_virtual_memory_bytes", {}, "Virtual memory.");
const Family& kMaxVirtual = catalogue.gauge("process_virtual_memory_max_bytes", {}, "Limit on virtual memory.");
const Family& kStart = catalogue.gauge("process_start_time_seconds", {}, "When the process started, in Unix time.");

const double kStartedAt = unix_seconds();

void collect_memory(Batch& batch) {
  const auto statm = read_file("/proc/self/statm", kMebibyte);
  if (!statm) return;
  std::string_view fields = *statm;
  const auto page_size = static_cast<std::uint32_t>(::sysconf(_SC_PAGESIZE));
  for (const Family* family : {&kVirtual, &kResident}) {
    if (const auto pages = parse_decimal(next_word(fields))) batch.add(*family, {}, Value(*pages, page_size));
  }
}

void collect_descriptors(Batch& batch) {
  DIR* directory = ::opendir("/proc/self/fd");
  if (directory == nullptr) return;
  int count = -3;  // ".", ".." and the directory itself.
  while (::readdir(directory) != nullptr) ++count;
  ::closedir(directory);
  batch.add(kOpenFds, {}, count);
}

}  // namespace

void collect_process(Batch& batch) {
  batch.add(kStart, {}, kStartedAt);
  batch.add(kCpu, {}, static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) == 0) batch.add(kMaxFds, {}, limit.rlim_cur);
  if (::getrlimit(RLIMIT_AS, &limit) == 0) batch.add(kMaxVirtual, {}, limit.rlim_cur);
  collect_memory(batch);
  collect_descriptors(batch);
}

const Catalogue& process_catalogue() { return catalogue; }

}  // namespace ibx::metrics
