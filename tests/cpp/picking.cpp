// Picks with a callback. ROWS=1 is the default, 2 is wrong, 4 hangs if asked to, and more is
// faster.
#include <tuned/pick.hpp>

#include <iostream>
#include <thread>

#include "tuned.hpp"

int main(int count, char** words) {
  const tuned::Identity here{"Acme", "Unheard of", "", "AcmeCL", 4, words[1]};
  const auto run = [&](const tuned::Choice& choice) -> tuned::Result<tuned::Sample> {
    const double rows = choice.record->params.find("ROWS")->number;
    if (rows == 4 && count > 2) {
      std::cout << "hanging" << std::endl;
      std::this_thread::sleep_for(std::chrono::hours(1));
    }
    std::vector<double> output(1 << 20, 1.0);
    output[7] += rows == 2 ? 0.01 : 0;
    return tuned::Sample{{output}, rows == 8 ? 0.5 : 1 / rows};
  };
  const auto picked = tuned::pick(tuned::candidates("product", here, {{"m", 9}, {"n", 9}}), run);
  if (picked)
    std::cout << picked->timed << ' ' << picked->record->params.find("ROWS")->number;
  else
    std::cout << picked.error().message;
}
