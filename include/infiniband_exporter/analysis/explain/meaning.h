#pragma once

#include "infiniband_exporter/formats/log_entry.h"

namespace ibx::analysis {

enum class Cause : std::uint8_t {
  link,
  adapter,
  no_answer,
  peer_process,
  unreachable,
  local_memory,
  local_limit,
  software,
  no_rdma,
  not_network,
  unknown
};
std::string_view to_string(Cause cause);

enum class Confidence : std::uint8_t { low, medium, high };
std::string_view to_string(Confidence confidence);

// What an entry of a job's log means, if it is the first error.
struct Meaning {
  enum class Role : std::uint8_t {
    none,
    symptom,   // It follows from another error.
    fallback,  // The job did without RDMA.
    hang,
    vague,     // A cause, if no other line says more.
    transfer,  // A cause that the other end, or the way to it, has brought about.
    local,     // A cause in the printing host's own RDMA.
    process,   // A process or its host ended, for a reason outside the network.
    scheduler,
  };

  Role role = Role::none;
  Cause cause = Cause::unknown;
  Confidence confidence = Confidence::low;
  std::string_view summary{};  // With {host}, {adapter} and {peer} to fill in.
  std::string_view advice{};
  bool is_open = false;  // The fabric may know better.
};

const Meaning& meaning_of(const formats::LogEntry& entry);

// Those that follow from several lines together.
namespace meanings {
extern const Meaning kNothing, kSurvived, kFirstTransfer, kPeerDied, kClosed, kSilentHang, kCancelled, kMemory,
    kNoAnswer;
}

}  // namespace ibx::analysis
