#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/questions/question.h"

namespace ibx::app {
namespace {

struct PlacesAnswer {
  struct Job {
    std::string id{};
    std::string exposure{};
    IBX_JSON(id, exposure)
  };
  struct Found {
    std::string guid{};
    std::optional<unsigned> port{};
    std::string device{};
    std::optional<std::vector<Job>> jobs{};  // These three are set for a port.
    std::optional<bool> jobs_known{};
    std::optional<answers::Verdict> verdict{};
    IBX_JSON(guid, port, device)
    IBX_JSON_IF_SET(jobs, jobs_known, verdict)
  };
  std::vector<Found> places{};
  std::vector<std::string> suggestions{};
  std::string note{};
  IBX_JSON(places, suggestions, note)
};

PlacesAnswer::Found judge_port(const analysis::Snapshot& snapshot, analysis::Judge& judge, Guid guid, unsigned number) {
  const state::World& world = *snapshot.world;
  std::vector<PlacesAnswer::Job> jobs;
  const Port* port = world.topology ? world.topology->find_port(guid, number) : nullptr;
  if (port != nullptr && snapshot.jobs.map) {
    for (const TouchedJob& job : snapshot.jobs.map->jobs_at(world.place_at(*world.topology->find(guid), *port)))
      jobs.push_back({job.id, std::string(to_string(job.exposure))});
  }
  const analysis::Verdict verdict = judge.judge(*judge.scope_of(fmt::format("{}/{}", format_guid(guid), number)));
  return {format_guid(guid), number, "", jobs, snapshot.jobs.are_known(), analysis::answer_of(verdict)};
}

Result<PlacesAnswer> answer_places(const QueryContext& context) {
  const auto match = context.with_nodes_of_job("match");
  if (!match) return fail(match.error());
  const analysis::Snapshot snapshot = context.observe(kOldestLoad);
  analysis::Judge judge(snapshot);
  // A search asks with each key that is typed, so text that cannot be read yet is no error.
  const auto places = formats::Places::parse_some(*match, judge.names());
  if (!places) return PlacesAnswer{.note = places.error().message};

  PlacesAnswer answer;
  for (const state::AdapterRecord& adapter : snapshot.world->host->adapters) {
    if (places->touches({.device = adapter.name})) answer.places.push_back({.device = adapter.name});
  }
  for (const auto& [guid, port] : places->entries()) {
    if (!port) answer.places.push_back({format_guid(guid)});
    if (port && !places->touches({.guid = guid})) answer.places.push_back(judge_port(snapshot, judge, guid, *port));
  }
  if (!places->unknown().empty())
    answer.suggestions = judge.names().nearest(formats::folded(places->unknown().front()));
  return answer;
}

}  // namespace

Question places_question() { return {.routes = {{"places", as_json<answer_places>}}}; }

}  // namespace ibx::app
