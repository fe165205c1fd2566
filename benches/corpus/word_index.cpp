// C++ for the corpus: instantiates libstdc++'s regular expressions, containers and streams, all
// of which throw and clean up, so that the MIR is full of landing pads and deep inlining.
#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

struct Entry {
  std::string word;
  std::vector<int> lines;
};

class WordIndex {
public:
  explicit WordIndex(const std::string &pattern) : pattern_(pattern) {}

  void read(std::istream &text) {
    std::string line;
    for (int number = 1; std::getline(text, line); ++number) {
      if (line.size() > 200)
        throw std::length_error("line " + std::to_string(number) + " is too long");
      for (std::sregex_iterator match(line.begin(), line.end(), pattern_), end; match != end; ++match) {
        auto &entry = entries_[match->str()];
        if (!entry)
          entry = std::make_shared<Entry>(Entry{match->str(), {}});
        entry->lines.push_back(number);
      }
    }
  }

  std::string report() const {
    std::map<std::size_t, std::vector<std::string>, std::greater<>> by_count;
    for (const auto &[word, entry] : entries_)
      by_count[entry->lines.size()].push_back(word);
    std::ostringstream out;
    for (auto &[count, words] : by_count) {
      std::sort(words.begin(), words.end());
      out << count << ':';
      for (const auto &word : words)
        out << ' ' << word;
      out << '\n';
    }
    return out.str();
  }

private:
  std::regex pattern_;
  std::unordered_map<std::string, std::shared_ptr<Entry>> entries_;
};

int main() {
  for (const char *pattern : {"[a-z]+", "(unclosed"}) {
    try {
      std::istringstream text("one fish two fish\nred fish blue fish\n");
      WordIndex index(pattern);
      index.read(text);
      std::cout << index.report();
    } catch (const std::regex_error &) {
      std::cout << "bad pattern: " << pattern << '\n';
    }
  }
}
