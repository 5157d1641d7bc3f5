#pragma once

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/state/directives.h"

// `silence` and `forget`, for their routes and for the commands on a state directory alike.
namespace ibx::api {

struct Operator {
  std::string name;
  const Clock& clock;
  std::vector<formats::KnownDevice> devices;  // That can be named.
  std::function<Result<>(const state::DirectiveChange&)> change;
};

// As the user typed them.
struct SilenceRequest {
  std::string match{};
  std::string checks{};
  std::string duration{};
  std::string until{};
  std::string comment{};
};

// Leaves out those that have ended.
std::string silences_json(const std::vector<formats::SilenceRule>& rules, WallTime now);

// Each returns the JSON of its answer, and fails with `unavailable` if the change cannot be stored.
Result<std::string> add_silence(const Operator& who, const SilenceRequest& request);
Result<std::string> end_silence(const Operator& who, const std::vector<formats::SilenceRule>& rules,
                                std::string_view id);
Result<std::string> forget_places(const Operator& who, const std::string& match, const std::string& comment);

}  // namespace ibx::api
