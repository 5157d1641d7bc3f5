#pragma once

#include "infiniband_exporter/sources/counters/change_watch.h"
#include "infiniband_exporter/state/world.h"

// Starting from the topology in the state directory, in place of a discovery.
namespace ibx::app {

// A sweep can confirm it if it is fresh and whole, and each switch has link-down counters to compare with.
bool can_resume(const state::World& remembered, Time oldest);

sources::ChangeWatch watch_since(const state::World& remembered);

}  // namespace ibx::app
