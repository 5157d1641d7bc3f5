// The coverage of the adapters' partitions and the switches' forwarding tables.
#include "infiniband_exporter/analysis/verdict/coverage.h"

namespace ibx::analysis::coverage {

Coverage of_partitions(const CheckContext& context, const Item& item) {
  const state::World& world = context.world;
  if (!world.watch.reads_whole(Subject::partitions)) return not_wanted(context, Subject::partitions);
  const auto facts = world.inventory->find(context.topology().devices[item.index].guid);
  if (facts != world.inventory->end() && facts->second.p_keys) return Coverage::of(Coverage::State::read);
  if (context.is_dead(item.index)) return Coverage::unread_as_reported();
  return not_read_yet(context, Subject::partitions, item.index, world.watch.partitions_interval,
                      Coverage::unread(DoubtCode::tables_unread, "without known partitions"));
}

Coverage of_routes(const CheckContext& context, const Item& item) {
  const state::World& world = context.world;
  if (!world.watch.reads_whole(Subject::routes)) return not_wanted(context, Subject::routes);
  const auto all_unread = [](std::string message) {
    return Coverage{Coverage::State::unread, DoubtCode::tables_unread, std::move(message), /*is_general=*/true};
  };
  const Duration interval = world.watch.routes_interval;
  if (world.reading<RouteReport>() == nullptr)
    return not_read_yet(context, Subject::routes, item.index, interval,
                        all_unread("the forwarding tables are not read yet"));
  const RouteReport& routes = *world.reading<RouteReport>();
  if (!routes.is_settled) return all_unread("the forwarding tables or the links are changing");
  if (world.time - routes.time > 2 * interval + routes.reading_took + world.watch.window)
    return all_unread("the forwarding tables are overdue");
  if (routes.may_loop) return all_unread("the routes form a ring, and " + routes.why_no_loops);
  if (std::ranges::count(routes.unread, context.topology().devices[item.index].guid, &Place::guid) > 0)
    return Coverage::unread(DoubtCode::tables_unread, "without a known forwarding table");
  return Coverage::of(Coverage::State::read);
}

}  // namespace ibx::analysis::coverage
