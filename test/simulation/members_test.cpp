// Hosts behind a head. Their daemons hang, restart and lie, and so does the head restart.

#include <random>

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/base/text.h"
#include "simulation/story.h"

namespace ibx::simulation {
namespace {

struct MemberHost {
  enum class Mood : std::uint8_t { honest, hangs, garbles, lies };

  std::string name;
  Mood mood = Mood::honest;
  bool has_fault = false;
  bool was_last_seen_faulty = false;
  unsigned restarts = 0;
};

class MembersTest : public StoryTest, public testing::WithParamInterface<unsigned> {
 protected:
  MembersTest() {
    for (const MemberHost& host : hosts)
      cluster.config.cluster_urls.push_back(fmt::format("http://{}:9315", host.name));
    cluster.ask_member = [this](const std::string& url, const app::Parameters& /*parameters*/) {
      return answer_of(
          hosts.at(std::ranges::find(cluster.config.cluster_urls, url) - cluster.config.cluster_urls.begin()));
    };
    restart();
  }

  answers::Place adapter_of(const MemberHost& host) const {
    const auto node = std::ranges::find(model.nodes, host.name + " mlx5_0", &Node::name);
    return {.near = {format_guid(node->guid), 1}, .device = "mlx5_0"};
  }

  Result<std::string> answer_of(MemberHost& host) const {
    if (host.mood == MemberHost::Mood::hangs) return fail("it did not answer");
    answers::Report report{.verdict = {Status::ok, true}, .host = host.name};
    report.detail = {.process_id = std::to_string(host.restarts),
                     .ports = {{.place = adapter_of(host), .state = "up"}}};
    const auto add = [&](const char* check, answers::Place place) {
      report.verdict.findings.push_back({.check = check, .severity = Severity::critical, .place = std::move(place)});
    };
    if (host.has_fault) add("adapter_fault", adapter_of(host));
    for (const MemberHost& other :
         host.mood == MemberHost::Mood::lies ? std::span(hosts) : std::span<const MemberHost>()) {
      answers::Place place = adapter_of(other);
      place.near.name = report.host = other.name;
      add("port_down", place);
      add("device_unresponsive", {.near = {format_guid(spine.guid)}});
      add("sm_missing", {});
      report.detail->ports.push_back({.place = place});
      report.detail->events.push_back({.time = WallTime(200 * 365 * 24h), .type = "link_down", .place = place});
    }
    std::string text = answers::to_text(report);
    if (host.mood == MemberHost::Mood::garbles) return text.substr(0, text.size() / 2);
    host.was_last_seen_faulty = host.has_fault;
    return text;
  }

  std::vector<MemberHost> hosts{{"node1"}, {"node2"}, {"node3"}};
};

TEST_P(MembersTest, EachHostHasItsLastWordAndNoOthers) {
  using enum MemberHost::Mood;
  std::mt19937 chance(GetParam());
  for (int step = 0; step < 25; ++step) {
    MemberHost& changed = hosts.at(chance() % hosts.size());
    changed.mood = std::array{honest, honest, hangs, garbles, lies}.at(chance() % 5);
    changed.has_fault = chance() % 3 == 0;
    changed.restarts += chance() % 2;
    if (chance() % 5 == 0) restart();
    look(40s);

    std::vector<std::string> faulty;
    for (const MemberHost& host : hosts) {
      const std::string expected = host.was_last_seen_faulty                    ? "critical"
                                   : host.mood == hangs || host.mood == garbles ? "unknown"
                                                                                : "ok";
      ASSERT_EQ(get("findings", {{"nodes", host.name}}).at("status"), expected)
          << host.name << " at step " << step << get("findings").at("doubts");
      ASSERT_EQ(get("hosts", {{"host", host.name}}).at("hosts").at(0).at("status"), expected);
      if (host.was_last_seen_faulty) faulty.push_back(host.name);
    }
    ASSERT_EQ(column(get("findings").at("findings"), "name"), faulty);
    const std::vector<std::string> types = column(get("events").at("events"), "type");
    ASSERT_EQ(std::ranges::count(types, "finding_raised") - std::ranges::count(types, "finding_cleared"),
              std::ssize(faulty));
    ASSERT_THAT(types, testing::Not(Contains("link_down")));
    ASSERT_THAT(reasons(), testing::Not(Contains("repaired")));  // No host has said so.
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, MembersTest, testing::Range(0U, 6U));

}  // namespace
}  // namespace ibx::simulation
