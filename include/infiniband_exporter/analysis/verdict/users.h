#pragma once

#include "infiniband_exporter/model/event.h"
#include "infiniband_exporter/state/world.h"

// Names the jobs and pods that use an adapter of this host, in what is said about that adapter or its link.
namespace ibx::analysis {

void name_users(const state::World& world, Finding& finding);
void name_users(const state::World& world, Event& event);  // Also those that have just ended.

// Adds those that the first does not name yet.
void add_users(Finding& finding, const Finding& other);

}  // namespace ibx::analysis
