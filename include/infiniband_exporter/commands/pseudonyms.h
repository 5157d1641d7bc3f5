#pragma once

#include <map>
#include <set>

#include "infiniband_exporter/answers/verdict.h"
#include "infiniband_exporter/sources/counters/samples.h"

namespace ibx::app {

// Replaces all that is not known to be harmless. The same original always gets the same pseudonym, and GUIDs keep their
// order. Show it every text before the first is hidden, so that it learns which words are names.
class Pseudonyms {
 public:
  Pseudonyms();

  void learn_json(const answers::Json& json);
  void learn_metrics(std::string_view text);
  void learn_name(const std::string& name, bool is_switch);

  void hide_json(answers::Json& json);
  std::string hide_metrics(std::string_view text);
  void hide_reply(sources::RawReply& reply);

 private:
  void learn(std::string_view key, const std::string& value);
  std::string learn_word(const std::string& word, std::string_view kind);  // Returns its pseudonym.
  const std::pair<const std::string, std::string>* word_at(std::string_view text) const;
  std::string hide(std::string_view key, const std::string& value);
  std::string hide_address(std::string digits);
  std::string hide_hostlist(std::string_view list);
  Guid hide_guid(Guid guid);

  std::map<std::string, std::string, std::less<>> words_;
  std::set<std::size_t, std::greater<>> lengths_;  // Of the words.
  std::map<std::string_view, unsigned> counts_;    // By kind.
  std::map<std::string, std::string> hidden_;      // Most texts come many times.
  std::map<Guid, Guid> guids_;
  Guid last_guid_ = 0;
};

}  // namespace ibx::app
