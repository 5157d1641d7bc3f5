#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "infiniband_exporter/model/physical.h"

namespace ibx {

// What a diagnosis reads. Every verdict says how much of each subject it rests on.
enum class Subject : std::uint8_t {
  switch_counters,
  link_rates,
  adapter_counters,
  partitions,
  bit_errors,
  optics,
  switch_hardware,
  routes,
  host,
  history,
};

struct SubjectInfo {
  Subject subject;
  std::string_view name;  // It is served, so it never changes.
  std::string_view flag;  // The flag that asks for it.
};

inline constexpr auto kSubjects = std::to_array<SubjectInfo>({
    {Subject::switch_counters, "switch_counters", "--collector.switch"},
    {Subject::link_rates, "link_rates", "--collector.switch"},
    {Subject::adapter_counters, "adapter_counters", "--collector.hca"},
    {Subject::partitions, "partitions", "--collector.partitions"},
    {Subject::bit_errors, "bit_errors", "--collector.phy"},
    {Subject::optics, "optics", "--collector.cable"},
    {Subject::switch_hardware, "switch_hardware", "--collector.hardware"},
    {Subject::routes, "routes", "--collector.routing"},
    {Subject::host, "host", "--collector.host"},
    {Subject::history, "history", "--state.directory"},
});

constexpr const SubjectInfo& info_of(Subject subject) { return kSubjects.at(static_cast<std::size_t>(subject)); }
constexpr std::string_view to_string(Subject subject) { return info_of(subject).name; }

// The collector that exports a subject's series. History has none.
constexpr std::string_view collector_of(Subject subject) {
  constexpr std::string_view kPrefix = "--collector.";
  const std::string_view flag = info_of(subject).flag;
  return flag.starts_with(kPrefix) ? flag.substr(kPrefix.size()) : "";
}

constexpr Subject subject_of(RegisterSet set) {
  if (set == RegisterSet::phy) return Subject::bit_errors;
  return set == RegisterSet::cable ? Subject::optics : Subject::switch_hardware;
}

// Whether a process reads a subject, and why.
enum class Interest : std::uint8_t {
  unasked,      // No flag asks for it, and it is no default of this mode.
  refused,      // --no-collector.NAME
  unsupported,  // The tools backend, or the dump, does not have it.
  by_default,
  asked,
};

class Interests {
 public:
  Interest& operator[](Subject subject) { return values_.at(static_cast<std::size_t>(subject)); }
  Interest operator[](Subject subject) const { return values_.at(static_cast<std::size_t>(subject)); }
  bool reads(Subject subject) const { return (*this)[subject] >= Interest::by_default; }

 private:
  std::array<Interest, kSubjects.size()> values_{};
};

}  // namespace ibx
