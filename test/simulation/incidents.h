#pragma once

#include <span>

#include "simulation/cluster.h"

namespace ibx::simulation {

// Something that can happen. `choice` picks what it happens to. It returns what it did, or "" if that cannot happen
// now, so that any part of a history is a history too.
struct IncidentKind {
  unsigned weight;
  std::string (*happen)(Cluster& cluster, unsigned choice);
};

std::span<const IncidentKind> all_incidents();

// Those that trouble only the exporter, and leave the fabric alone.
std::span<const IncidentKind> troubles_of_the_exporter();

void fit_new_cable(Model& model, Cable& cable);
// The exporter starts with an empty state directory.
void begin_anew(Cluster& cluster);

// What an operator does in the end.
void repair_everything(Cluster& cluster);
void acknowledge_damage(const Cluster& cluster);

}  // namespace ibx::simulation
