#pragma once

#include <gmock/gmock.h>
#include <unistd.h>

#include "infiniband_exporter/analysis/verdict/answers.h"
#include "infiniband_exporter/base/log.h"
#include "simulation/cluster.h"

namespace ibx::simulation {

using answers::Json;
using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

// The real daemon on the model, for a history that a test writes out.
class StoryTest : public testing::Test {
 protected:
  explicit StoryTest(Site site = {}) : cluster(1, fmt::format("{}/story-{}", testing::TempDir(), ::getpid()), site) {
    log::configure(log::Level::none, log::Format::logfmt);
    look(1s);
  }

  void look(Duration pause) {
    model.count_downs();
    model.run_manager();
    cluster.pass(pause);
    cluster.get("/metrics");
    cluster.clock.advance(2s);
    cluster.exporter->main().run_what_is_due();
    cluster.get("/metrics");
    cluster.exporter->main().await_archive();
  }

  void restart() {
    cluster.stop_exporter(/*is_killed=*/false);
    cluster.start_exporter();
    look(1s);
  }

  Json get(const std::string& route, const app::Parameters& parameters = {}) {
    return Json::parse(cluster.get("/api/v1/" + route, parameters).value());
  }

  static std::vector<std::string> column(const Json& list, const char* key) {
    std::vector<std::string> values;
    for (const Json& entry : list) {
      if (!entry.at(key).get<std::string>().empty()) values.push_back(entry.at(key));
    }
    return values;
  }

  std::vector<std::string> checks() { return column(get("findings").at("findings"), "check"); }
  std::vector<std::string> reasons() { return column(get("events").at("events"), "reason"); }

  Cluster cluster;
  Model& model = cluster.model;
  Cable& uplink = model.cables.back();
  Node& spine = model.nodes[1];
};

}  // namespace ibx::simulation
