// The coverage of bit errors, optics and the switches' own health.
#include "infiniband_exporter/analysis/verdict/coverage.h"

namespace ibx::analysis::coverage {
namespace {

Coverage unread_registers(std::string reason) {
  return Coverage::unread(DoubtCode::registers_unread, std::move(reason));
}

// `port` is 0 for a whole switch.
Coverage of_status(const state::World& world, RegisterSet set, const RegisterStatus& status, unsigned port) {
  using enum RegisterStatus::Outcome;
  if (status.outcome == not_asked) return unread_registers("not read yet");
  if (status.has_failed()) return unread_registers("not answering");
  if (status.outcome != read) return Coverage::of(Coverage::State::unsupported);
  if (world.is_overdue(set, status)) return unread_registers("overdue");
  if (std::ranges::count(status.garbled, port) > 0) return unread_registers("giving answers that make no sense");
  return Coverage::of(Coverage::State::read);
}

const RegisterStatus& status_in(const state::PhysicalRecord* record, RegisterSet set) {
  static const RegisterStatus never_asked;
  return record != nullptr ? record->status(set) : never_asked;
}

Coverage of_device_registers(const CheckContext& context, RegisterSet set, DeviceIndex index,
                             const RegisterStatus& status, unsigned port) {
  const state::World& world = context.world;
  const Device& device = context.topology().devices[index];
  if (!world.reads_registers(set, device)) return not_wanted(context, subject_of(set));
  if (context.is_silent(index)) return Coverage::unread_as_reported();
  const auto interval = world.watch.register_sets.interval(set);
  // Some devices without such registers do not answer at all. That counts as a failure if others of the model do.
  if (status.outcome == RegisterStatus::Outcome::ignored && interval &&
      context.pass->models_with_registers.contains(device.model))
    return unread_registers("not answering");
  Coverage coverage = of_status(world, set, status, port);
  if (status.outcome != RegisterStatus::Outcome::not_asked) return coverage;
  return not_read_yet(context, subject_of(set), index, interval.value_or(Duration()), std::move(coverage));
}

Coverage of_end(const CheckContext& context, RegisterSet set, const state::LinkEnd& end) {
  const RegisterStatus& status = status_in(end.registers, set);
  if (end.is_in_topology()) return of_device_registers(context, set, end.index, status, end.number);
  if (!context.table.reads_registers(end, set)) return Coverage::of(Coverage::State::switched_off);
  Coverage coverage = of_status(context.world, set, status, end.number);
  const std::string& failure = end.own.cable->failures.at(static_cast<std::size_t>(set));
  if (coverage.doubt && !failure.empty()) coverage.reason = failure;
  return coverage;
}

}  // namespace

Coverage of_bit_errors(const CheckContext& context, const Item& item) {
  Coverage coverage = of_end(context, RegisterSet::phy, *item.end);
  if (coverage.state != Coverage::State::read) return coverage;
  const state::PhyRecord* phy = item.end->phy();
  const bool has_counts = phy != nullptr && phy->is_current &&
                          (!phy->ethernet || phy->ethernet->has_corrected || phy->counts.effective_errors);
  return has_counts ? coverage : Coverage::of(Coverage::State::unsupported);
}

Coverage of_optics(const CheckContext& context, const Item& item) {
  Coverage coverage = of_end(context, RegisterSet::cable, *item.end);
  if (coverage.state != Coverage::State::read) return coverage;
  const state::ModuleRecord* module = item.end->module();
  if (module == nullptr || !module->is_current) return Coverage::of(Coverage::State::unsupported);
  if (module->is_wholly_dark()) return unread_registers("reporting no light at all on a link that is up");
  return module->can_be_judged() ? coverage : Coverage::of(Coverage::State::unsupported);
}

Coverage of_switch_hardware(const CheckContext& context, const Item& item) {
  const state::World& world = context.world;
  const Guid guid = context.topology().devices[item.index].guid;
  const RegisterStatus& status = status_in(world.find_physical(guid), RegisterSet::hardware);
  Coverage coverage = of_device_registers(context, RegisterSet::hardware, item.index, status, 0);
  if (coverage.state != Coverage::State::read) return coverage;
  const auto hardware = world.hardware.find(guid);
  const bool has_health = hardware != world.hardware.end() && hardware->second->has_health();
  return has_health ? coverage : Coverage::of(Coverage::State::unsupported);
}

}  // namespace ibx::analysis::coverage
