#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/text.h"
#include "infiniband_exporter/questions/question.h"
#include "infiniband_exporter/state/link_records.h"
#include "infiniband_exporter/state/names.h"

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
  struct Serial {
    std::string serial_number{};
    answers::Place place{};
    bool is_in_place = false;  // Otherwise only the records know that it was there.
    IBX_JSON(serial_number, place, is_in_place)
  };
  std::vector<Found> places{};
  std::vector<std::string> suggestions{};
  std::string note{};
  std::vector<Serial> serial_numbers{};  // That hold the text, if it names no place.
  IBX_JSON(places, suggestions, note)
  IBX_JSON_IF_SET(serial_numbers)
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

std::vector<PlacesAnswer::Serial> find_serial_numbers(const QueryContext& context, const state::World& world,
                                                      const std::string& part) {
  constexpr std::size_t kShortestPart = 4;
  constexpr std::size_t kMostFound = 50;
  if (part.size() < kShortestPart) return {};
  std::map<std::string, PlacesAnswer::Serial> found;
  const auto add = [&](const std::string& serial_number, const auto& place_of, bool is_in_place) {
    if (found.size() < kMostFound && to_lower(serial_number).find(part) != std::string::npos)
      found.try_emplace(serial_number,
                        PlacesAnswer::Serial{serial_number, answers::Place::of(place_of()), is_in_place});
  };
  world.links().for_each([&](const state::Link& link) {
    for (const state::LinkEnd& end : link.ends) {
      if (const state::ModuleRecord* module = end.module())
        add(module->last_serial_number, [&] { return link.place(); }, /*is_in_place=*/true);
    }
  });
  std::ignore = context.past().read([&](state::Database& database) {
    for (const state::LinkRecord& record : state::LinkRecords(database).all())
      add(record.serial_number, [&] { return record.place; }, /*is_in_place=*/false);
  });
  std::vector<PlacesAnswer::Serial> list;
  list.reserve(found.size());
  for (const auto& [serial_number, entry] : found) list.push_back(entry);
  return list;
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
  if (places->unknown().empty()) return answer;
  const std::string unknown = formats::folded(places->unknown().front());
  answer.suggestions = judge.names().nearest(unknown);
  answer.serial_numbers = find_serial_numbers(context, *snapshot.world, unknown);
  return answer;
}

}  // namespace

Question places_question() { return {.routes = {{"places", as_json<answer_places>}}}; }

}  // namespace ibx::app
