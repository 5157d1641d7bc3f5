#pragma once

#include <memory>
#include <unordered_map>

#include "infiniband_exporter/formats/name_index.h"
#include "infiniband_exporter/formats/silences.h"
#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/model/finding.h"
#include "infiniband_exporter/model/reading.h"
#include "infiniband_exporter/model/subject.h"

namespace ibx::state {

// The daemons that this one watches, which are its members, and what each has last said.

// In bytes a second, as an adapter sees it.
struct Traffic {
  std::optional<double> transmit{};
  std::optional<double> receive{};
};

// One cable of a member's host. Its place has the GUID that the fabric knows, or else one that is made up.
struct MemberPort {
  bool is_on_fabric() const { return !is_made_up(place.guid); }
  std::string rail() const;  // The adapter. Each member of a bond, and each plane of an adapter, is a rail of its own.

  Place place{};
  bool is_ethernet = false;
  bool is_up = false;
  std::string rate{};
  std::vector<std::string> gids{};
  std::string serial_number{};
  std::string part_number{};
  std::string vendor{};
  std::string type{};
  std::optional<double> meters{};
  std::optional<double> weakest_watts{};
  std::optional<std::uint64_t> errors{};  // Since its counters were last reset.
  Traffic traffic{};                      // Of the whole port, also where this is a member of its bond.
};

struct MemberReport {
  struct Doubt {
    std::string code{};
    std::string message{};
  };

  // These two are stored.
  std::vector<MemberPort> ports{};
  std::vector<Finding> findings{};  // At a host's adapter, `reporting_end` is the GUID that the host has given for it.

  std::vector<std::pair<Finding, formats::SilenceRule>> silenced{};
  std::vector<Doubt> doubts{};
  std::array<std::array<unsigned, 4>, kSubjects.size()> coverage{};  // By subject and state.
  std::map<Finding::Key, EndReason> ended{};                         // Since its answer before.
  std::string process_id{};
  WallTime started_at{};
  std::optional<Shard> shard{};  // Set if it speaks for that share of the fabric.
};

struct Member {
  Guid guid() const { return made_up_guid(MadeUp::host, name); }
  bool is_answering() const { return answered_at && failure.empty(); }

  std::string url{};
  std::string name{};
  std::shared_ptr<const MemberReport> report = std::make_shared<const MemberReport>();
  std::optional<Time> answered_at{};  // To this process.
  std::string failure{};              // Of the latest request.
};

struct Cluster {
  // Call it when the members have changed.
  void index();
  // By the GUID of the host, or of one of its adapters.
  const Member* member_at(Guid guid) const;
  // The answering member that reads this device of the fabric.
  const Member* shard_of(Guid guid) const;
  // The hosts, and the adapters and switches that no fabric has.
  std::vector<formats::KnownDevice> known_devices() const;

  std::vector<Member> members{};
  std::vector<Finding> misplaced_rails{};
  std::vector<std::string> notes{};
  std::size_t fingerprint = 0;  // Of what is stored, but for the figures of the cables.
  std::unordered_map<Guid, std::uint32_t> by_guid{};
  std::vector<std::uint32_t> shards{};
};

// Members that have said nothing to this process get what an earlier one has stored.
Cluster with_remembered(Cluster cluster, const Cluster& remembered);

}  // namespace ibx::state
