#include "infiniband_exporter/app/queries.h"

#include "infiniband_exporter/base/text.h"

namespace ibx::app {
namespace {

Result<std::string> nodes_of_job(const std::string& id, Observer& observer) {
  if (!observer.latest().world->watch.reads_jobs) return fail("a job's nodes are known only with --collector.slurm");
  const auto find = [&]() -> std::string {
    const auto map = observer.latest().jobs.map;
    const Job* job = map ? map->find_running(id) : nullptr;
    return job != nullptr ? job->nodes : "";
  };
  if (find().empty()) observer.refresh("slurm");  // It may have just begun.
  if (std::string nodes = find(); !nodes.empty()) return nodes;
  const analysis::Snapshot snapshot = observer.latest();
  if (const auto doubt = snapshot.jobs.doubt(*snapshot.world))
    return fail(Error{doubt->message, Error::Cause::unavailable});
  return fail(Error{sources::describe_missing_job(id)});
}

}  // namespace

Result<std::string> QueryContext::with_nodes_of_job(std::string_view name) const {
  std::string places = parameter(name);
  const std::string job(trim(parameter("job")));
  if (job.empty()) return places;
  return nodes_of_job(job, observer).map([&](const std::string& nodes) {
    return places.empty() ? nodes : places + "," + nodes;
  });
}

Parameters QueryContext::parameters() const {
  Parameters all;
  for (const auto& [name, value] : request.query) {
    if (!all.contains(name)) all[name] = parameter(name);
  }
  return all;
}

Result<> require_fabric(const state::World& world) {
  if (world.fabric_is_current()) return {};
  return fail(Error{world.why_no_fabric(), Error::Cause::unavailable});
}

}  // namespace ibx::app
