#pragma once

#include <map>
#include <set>

#include "infiniband_exporter/api/values.h"
#include "infiniband_exporter/sources/counters/samples.h"

namespace ibx::app {

// Replaces what tells whose fabric it is: names, GUIDs, addresses and serial numbers. The same original always gets
// the same pseudonym, and GUIDs keep their order. Show it every text before the first is hidden.
class Pseudonyms {
 public:
  Pseudonyms();

  void learn_json(const api::Json& json);
  void learn_metrics(std::string_view text);
  void learn_name(const std::string& name, bool is_switch);

  void hide_json(api::Json& json);
  std::string hide_metrics(std::string_view text);
  void hide_reply(sources::RawReply& reply);

 private:
  void learn(std::string_view key, const std::string& value);
  void learn_word(const std::string& word, std::string_view kind);
  std::string hide(std::string_view key, const std::string& value);
  std::string hide_addresses(const std::string& text);
  Guid hide_guid(Guid guid);

  std::map<std::string, std::string, std::less<>> words_;
  std::set<std::size_t, std::greater<>> lengths_;  // Of the words.
  std::map<std::string_view, unsigned> counts_;    // By kind.
  std::map<Guid, Guid> guids_;
  Guid last_guid_ = 0;
};

}  // namespace ibx::app
