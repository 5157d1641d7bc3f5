#pragma once

#include <map>
#include <string>

// One function for each kind of parser. It takes any bytes, and aborts if a promise of the parser is broken.
namespace ibx::fuzz {

using Target = void (*)(const std::string&);

const std::map<std::string, Target>& targets();

}  // namespace ibx::fuzz
