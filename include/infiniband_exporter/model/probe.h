#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "infiniband_exporter/base/time.h"
#include "infiniband_exporter/model/host.h"

namespace ibx::probe {

enum class Stage : std::uint8_t { resolve, connect, small, large };

inline std::string_view to_string(Stage stage) {
  constexpr std::array<std::string_view, 4> kNames{"resolve", "connect", "small", "large"};
  return kNames.at(static_cast<std::size_t>(stage));
}

struct Failure {
  Stage stage = Stage::resolve;
  std::string cause;
  std::string advice;
  bool is_inconclusive = false;  // The probe could not be made, so nothing is known of the path.
};

struct Echo {
  std::size_t bytes = 0;
  std::optional<Duration> round_trip{};  // The fastest. None if one was lost.
};

// What one probe found. What it did not get far enough to learn is empty.
struct Outcome {
  std::string target;
  std::string source{};
  std::string device{};
  std::optional<unsigned> port{};
  host::GidType gid_type = host::GidType::unknown;
  std::optional<unsigned> mtu{};
  std::optional<unsigned> tos{};
  std::optional<Duration> connect_time{};
  std::vector<Echo> sizes{};
  std::map<std::string, std::uint64_t> counters{};  // How the whole local port's counters rose meanwhile.
  std::optional<Failure> failure{};
};

}  // namespace ibx::probe
