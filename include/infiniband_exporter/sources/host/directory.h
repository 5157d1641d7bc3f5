#pragma once

#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/descriptor.h"
#include "infiniband_exporter/model/host.h"
#include "infiniband_exporter/sources/host/open_files.h"
#include "infiniband_exporter/sources/host/read_gate.h"

namespace ibx::host {

// "2.5 Gb/sec (1X SDR)" or "16.0 GT/s PCIe", in units of one.
std::optional<double> parse_giga(std::string_view text);

// A directory of sysfs. One that does not exist is simply empty. Names may hold slashes.
class Directory {
 public:
  // `gate` must outlive this directory and all that are opened from it.
  Directory(const std::string& path, ReadGate& gate);

  Directory operator/(const std::string& name) const;
  explicit operator bool() const { return static_cast<bool>(fd_); }

  std::vector<std::string> list() const;
  std::vector<unsigned> list_numbers() const;  // The entries that are numbers, rising.
  std::size_t subdirectory_count() const;      // Also those that sysfs shows only to another network namespace.
  bool has(const std::string& name) const;
  std::string link_target(const std::string& name) const;  // Its last component.

  std::string text(const std::string& name) const;                     // Trimmed; empty if unreadable.
  std::optional<std::uint64_t> number(const std::string& name) const;  // Also of "4: ACTIVE" and "0x1f".
  std::optional<double> giga(const std::string& name) const;

  // Four bytes of a binary file, lowest first.
  std::optional<std::uint32_t> word_at(const std::string& name, std::size_t offset) const;

  // Every file, with a back-off for those that keep failing. `first` is read before the others.
  Counters counters(OpenFiles& open_files, std::string_view first = {}) const;

 private:
  Directory(Descriptor fd, ReadGate::Key key, ReadGate& gate) : fd_(std::move(fd)), key_(key), gate_(&gate) {}
  Descriptor open(const std::string& name) const;

  Descriptor fd_;
  ReadGate::Key key_;
  ReadGate* gate_;
};

}  // namespace ibx::host
