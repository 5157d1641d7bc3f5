#pragma once

#include <memory>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/base/result.h"
#include "infiniband_exporter/model/adapter_health.h"

namespace ibx::host {

// Follows /dev/kmsg, or a plain file of its records. It never waits. Not thread-safe.
class KernelLogReader {
 public:
  // Unless it `is_demanded`, a log that cannot be opened is only unavailable.
  KernelLogReader(std::string path, bool is_demanded) : path_(std::move(path)), is_demanded_(is_demanded) {}

  Result<std::shared_ptr<const KernelLog>> read(Time now);

 private:
  void take(std::string_view record, bool is_dated, Time now);
  KernelLog& edit();

  std::string path_;
  bool is_demanded_;
  Descriptor file_;
  std::string unfinished_;
  std::shared_ptr<KernelLog> log_ = std::make_shared<KernelLog>();
  bool is_shared_ = false;  // A reading holds `log_`, which must then stay as it is.
};

}  // namespace ibx::host
