// Answers each line of stdin from the exported header, and from the database named by argv[1].
#include <tuned/database.hpp>

#include <iostream>

#include "tuned.hpp"

using tuned::detail::Json;

static void print(const tuned::Choice& choice) {
  const tuned::Value* mark = choice ? choice.record->params.find("MARK") : nullptr;
  std::cout << to_string(choice.match) << ' ' << (mark ? mark->integer() : -1) << ' '
            << (choice.plan ? choice.plan->steps[0].options : "-") << '\n';
}

int main(int, char** words) {
  auto database = tuned::Database::open(words[1], 50);
  if (!database) {
    std::cout << database.error().message << '\n';
    return 1;
  }
  for (std::string line; std::getline(std::cin, line);) {
    const Json asked = *tuned::detail::JsonReader::parse(line);
    const Json& said = asked["device"];
    const tuned::Identity device = tuned::identify(
        {said["vendor"].text, said["name"].text, said["platform"].text, said["versions"].text, 8,
         asked["driver"].text, said["board_name"].text, said["compute_capability"].text,
         static_cast<unsigned>(said["cpuid"].number.integer())});
    tuned::detail::Arena arena;
    const tuned::Values shape = tuned::detail::read_values(asked["shape"], arena);
    std::cout << device.key() << '\n';
    const std::string& kernel = asked["kernel"].text;
    print(shape.size ? tuned::lookup(kernel, device, shape) : tuned::setting(kernel, device));
    const auto stored =
        shape.size ? database->lookup(kernel, device, shape) : database->setting(kernel, device);
    if (stored)
      print(*stored);
    else
      std::cout << stored.error().message << '\n';
  }
}
