#pragma once

#include <string>
#include <vector>

#include "infiniband_exporter/model/reading.h"
#include "infiniband_exporter/state/database.h"
#include "infiniband_exporter/state/memory.h"

// Which scope of a state directory remembers a fabric. A fabric is known by its devices, so the choice does not depend
// on the local port through which it is seen, nor on how the flags spell that port.
namespace ibx::state {

struct FabricChoice {
  Shard shard{};
  std::string device{};  // As the flags name the local port. Empty, or port 0: any.
  unsigned port = 0;
};

// Before the first discovery only the flags can tell. Empty if no stored scope fits them.
std::string guess_fabric_scope(Database& database, const FabricChoice& choice);

// The stored scope that shares a device with the fabric. Empty if there is none.
std::string find_fabric_scope(Database& database, const FabricChoice& choice, const Topology& fabric);

// The usual name for a fabric's scope, and one for a directory in which another fabric has that.
std::string first_fabric_scope(const FabricChoice& choice);
std::string further_fabric_scope(const FabricChoice& choice, const Topology& fabric);

// For a shard that has no memory of its own, as after a change of --fabric.shard: adds its part of what the directory
// knows of this fabric under another number of shards.
void inherit_from_other_shards(Database& database, const Shard& shard, const Topology& fabric, Memory& memory);

bool share_a_device(const Topology& one, const Topology& other);

}  // namespace ibx::state
