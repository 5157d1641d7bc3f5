// The coverage of this host's adapters, and of what earlier processes saw.
#include "infiniband_exporter/analysis/verdict/coverage.h"

namespace ibx::analysis::coverage {
namespace {

DoubtCode code_of(state::MemoryTrouble::Kind kind) {
  switch (kind) {
    case state::MemoryTrouble::Kind::unread:
      return DoubtCode::memory_unread;
    case state::MemoryTrouble::Kind::newer:
      return DoubtCode::memory_newer;
    case state::MemoryTrouble::Kind::unwritten:
      return DoubtCode::memory_unwritten;
    default:
      return DoubtCode::memory_damaged;
  }
}

}  // namespace

Coverage of_own_adapter(const CheckContext& context, const Item& item) {
  const state::HostRecord& host = *context.world.host;
  const std::string& name = *item.own_adapter;
  const auto unread = [](std::string reason) { return Coverage::unread(DoubtCode::host_unread, std::move(reason)); };
  if (std::ranges::count(host.hanging, name) > 0) return unread("reads of a local adapter hang");
  const state::AdapterRecord* adapter = host.find_adapter(name);
  if (adapter == nullptr || !adapter->device) return unread("some local adapters are not read yet");
  if (is_stale(context.world, adapter->seen_at))
    return unread("this host's adapters were " + not_for_a_window(context.world));
  const bool has_lost_reporters = !adapter->device->reporters && !adapter->health.reporters.empty();
  if (adapter->is_needed() && has_lost_reporters && !host.is_unread(name))
    return unread("the health reporters no longer answer");
  for (const host::Port& port : adapter->device->ports) {
    if (!port.state && adapter->find_port(port.number)->is_needed) return unread("the state of a port cannot be read");
  }
  return Coverage::of(Coverage::State::read);
}

Coverage of_history(const CheckContext& context, const Item& /*item*/) {
  if (const auto& trouble = context.world.memory_trouble) {
    return {Coverage::State::unread, code_of(trouble->kind),
            "the state directory's memory is incomplete: " + trouble->message, /*is_general=*/true};
  }
  if (!context.world.watch.interests.reads(Subject::history)) return not_wanted(context, Subject::history);
  return Coverage::of(Coverage::State::read);
}

}  // namespace ibx::analysis::coverage
