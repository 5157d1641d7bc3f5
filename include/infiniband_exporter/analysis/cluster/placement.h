#pragma once

#include "infiniband_exporter/analysis/cluster/member_answer.h"
#include "infiniband_exporter/state/link_values.h"

namespace ibx::analysis {

// Turns one round of answers into the cluster. A member can speak only for its own host, or for its shard of the
// fabric.

struct MemberReply {
  std::string url;
  std::string typed_name;  // The host in its URL, with its port.
  Result<MemberAnswer> answer;
};

struct ClusterRound {
  state::Cluster cluster{};
  std::vector<Event> events{};  // That this process has not seen for itself.
  std::vector<state::LinkNote> notes{};
};

// `check` asks daemons that its user has named one by one, and takes each one's word for the fabric too.
enum class Trust : std::uint8_t { own_host, everything };

// "gpu1" for "gpu1.example.org:9315". Empty for an address, which says nothing.
std::string name_in_url(std::string_view typed);

// The world has the round before.
ClusterRound place_members(std::vector<MemberReply> replies, const state::World& world, Trust trust);

}  // namespace ibx::analysis
